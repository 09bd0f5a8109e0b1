//! Moves records from the hub to the collector, on a thread of its own. What does not fit in its
//! queue, or is not accepted, is dropped and counted.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use opentelemetry::InstrumentationScope;
use opentelemetry::logs::LoggerProvider;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLoggerProvider};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::record::{self, Record};
use super::selection::RecordSelector;
use super::{OtlpError, OtlpOptions, exporter};
use crate::api::{Hub, Subscription};
use crate::model::{Event, Filter, Jvm, LossStage};

/// Each has at most 16 KiB of stack, so the queue stays under 20 MB.
pub(super) const QUEUE_RECORDS: usize = 1024;
/// Episodes leave this much of the queue to deadlocks and incidents.
const RESERVED_RECORDS: usize = 64;
/// A request then stays under the 4 MB that a collector takes by default.
const BATCH_RECORDS: usize = 128;
/// After a request that was not full, so that records go in few requests.
const BATCH_PAUSE: Duration = Duration::from_millis(200);
/// How long the last records may delay the daemon's exit.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

type Queued = (Arc<Jvm>, Record);

pub struct OtlpSender {
    finished: oneshot::Receiver<()>,
}

impl OtlpSender {
    /// Sends the hub's events until it closes. Call this before the engine starts.
    pub fn start(
        options: &OtlpOptions,
        hub: &Hub,
        count_loss: impl Fn(u64) + Send + 'static,
    ) -> Result<Self, OtlpError> {
        let subscription = hub.subscribe(Filter {
            min_duration: options.min_duration,
            occupancy: true,
            ..Filter::default()
        });
        let failed = |error: std::io::Error| OtlpError::Setup(error.to_string());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(failed)?;
        let exporter = {
            let _entered = runtime.enter();
            exporter::build(&options.endpoint)
        };
        let exporter = match exporter {
            Ok(exporter) => exporter,
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let (finish, finished) = oneshot::channel();
        let work = move || {
            runtime.block_on(forward(subscription, exporter, count_loss));
            let _ = finish.send(());
        };
        thread::Builder::new()
            .name("otlp".into())
            .spawn(work)
            .map_err(failed)?;
        Ok(Self { finished })
    }

    /// Call this once the hub has closed.
    pub async fn finish(self) {
        if timeout(STOP_PATIENCE, self.finished).await.is_err() {
            tracing::warn!("the collector did not take the last records in {STOP_PATIENCE:?}");
        }
    }
}

pub(super) async fn forward(
    subscription: Subscription,
    exporter: impl LogExporter,
    count_loss: impl Fn(u64),
) {
    let (queue, queued) = mpsc::channel(QUEUE_RECORDS);
    let unreported = Cell::new(0);
    let lose = |count: u64| {
        unreported.update(|earlier: u64| earlier + count);
        count_loss(count);
    };
    tokio::join!(
        select(subscription, queue, &lose),
        send(queued, exporter, &lose, &unreported)
    );
}

async fn select(mut subscription: Subscription, queue: mpsc::Sender<Queued>, lose: &dyn Fn(u64)) {
    let mut selector = RecordSelector::default();
    while let Ok(Some(delivery)) = subscription.next().await {
        let event = &delivery.event;
        if let Event::Lost(loss) = event
            && loss.stage == LossStage::Client
        {
            lose(loss.count);
        }
        let now_ns = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64;
        for queued in selector.observe(event, now_ns) {
            let has_room =
                !matches!(event, Event::Episode(_)) || queue.capacity() > RESERVED_RECORDS;
            if !has_room || queue.try_send(queued).is_err() {
                lose(1);
            }
        }
        tokio::task::coop::consume_budget().await;
    }
}

async fn send(
    mut queued: mpsc::Receiver<Queued>,
    mut exporter: impl LogExporter,
    lose: &dyn Fn(u64),
    unreported: &Cell<u64>,
) {
    let (mut batch, mut is_failing) = (Vec::new(), false);
    while queued.recv_many(&mut batch, BATCH_RECORDS).await != 0 {
        let is_full = batch.len() == BATCH_RECORDS;
        // A request has one resource.
        while let Some((jvm, _)) = batch.first() {
            let jvm = jvm.clone();
            let records = batch.extract_if(.., |(other, _)| Arc::ptr_eq(other, &jvm));
            let records = Vec::from_iter(records.map(|(_, record)| record));
            let count = records.len() as u64;
            let outcome = export(&mut exporter, &jvm, records).await;
            if let Err(error) = &outcome {
                lose(count);
                if !is_failing {
                    tracing::warn!("dropping records until the collector takes them: {error}");
                }
            }
            is_failing = outcome.is_err();
        }
        let lost = unreported.get();
        if lost != 0
            && !is_failing
            && export(&mut exporter, &Jvm::default(), vec![Record::of_loss(lost)])
                .await
                .is_ok()
        {
            unreported.update(|all| all - lost);
        }
        if !is_full && !queued.is_closed() {
            sleep(BATCH_PAUSE).await;
        }
    }
}

async fn export(
    exporter: &mut impl LogExporter,
    jvm: &Jvm,
    records: Vec<Record>,
) -> opentelemetry_sdk::error::OTelSdkResult {
    let scope = InstrumentationScope::builder("pinwatch")
        .with_version(env!("CARGO_PKG_VERSION"))
        .build();
    // Only a logger can make a record. This one emits none, as the SDK's batching would hide what it drops.
    let logger = SdkLoggerProvider::builder()
        .build()
        .logger_with_scope(scope.clone());
    let records = Vec::from_iter(records.into_iter().map(|it| it.into_sdk(&logger)));
    let scoped = Vec::from_iter(records.iter().map(|record| (record, &scope)));
    exporter.set_resource(&record::resource(jvm));
    exporter.export(LogBatch::new(&scoped)).await
}
