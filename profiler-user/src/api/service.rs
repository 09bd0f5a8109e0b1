//! The methods of the gRPC service.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{Stream, TryStreamExt, stream};
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_server::PinwatchService;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::check::CheckSession;
use super::engine::{EngineControl, FocusGuard, RejectionKind};
use super::hub::{Hub, Subscription};
use super::limits::{MAX_CALLS, MAX_READS, check_count};
use super::mailbox::Delivery;
use super::status::invalid;
use crate::convert::{self, FromWire, Malformed, ToWire, WindowEncoder};
use crate::model::{Filter, HistoryFilter, PageRequest};
use crate::process::host_monotonic_ns;
use crate::store::{History, HistoryReader, StoreError};

const DEFAULT_DIAGNOSIS: Duration = Duration::from_secs(5);
const LONGEST_DIAGNOSIS: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) struct Service {
    hub: Hub,
    engine: Arc<dyn EngineControl>,
    history: Option<History>,
    calls: Arc<Semaphore>,
    reads: Arc<Semaphore>,
}

/// A subscription, which keeps its JVMs' windows short if it wants them.
struct ActiveWatch {
    subscription: Subscription,
    _focus: FocusGuard,
    _permit: OwnedSemaphorePermit,
}

#[tonic::async_trait]
impl PinwatchService for Service {
    async fn list_jvms(
        &self,
        _: Request<wire::ListJvmsRequest>,
    ) -> Result<Response<wire::ListJvmsResponse>, Status> {
        let (mut jvms, scope_pids) = self
            .ask(|engine| (engine.jvms(), engine.scope_pids()))
            .await?;
        jvms.sort_by_key(|jvm| jvm.pid);
        Ok(Response::new(wire::ListJvmsResponse {
            jvms: jvms.to_wire(),
            scope_pids,
        }))
    }

    type WatchEpisodesStream = BoxStream<wire::WatchEpisodesResponse>;

    async fn watch_episodes(
        &self,
        request: Request<wire::WatchEpisodesRequest>,
    ) -> Result<Response<Self::WatchEpisodesStream>, Status> {
        let request = request.into_inner();
        let resume_after = request.resume_after;
        let filter = Filter::from_wire(request).map_err(invalid)?;
        let deliveries = self.watch(filter, resume_after).await?.into_stream();
        let responses = deliveries.map_ok(|delivery| wire::WatchEpisodesResponse {
            sequence: delivery.sequence,
            now: Some(SystemTime::now().into()),
            now_monotonic_ns: host_monotonic_ns(),
            event: delivery.event.to_wire(),
        });
        Ok(Response::new(Box::pin(responses)))
    }

    type WatchOccupancyStream = BoxStream<wire::WatchOccupancyResponse>;

    async fn watch_occupancy(
        &self,
        request: Request<wire::WatchOccupancyRequest>,
    ) -> Result<Response<Self::WatchOccupancyStream>, Status> {
        let filter = convert::occupancy_filter(request.into_inner()).map_err(invalid)?;
        let deliveries = self.watch(filter, None).await?.into_stream();
        let mut encoder = WindowEncoder::default();
        let responses = deliveries.map_ok(move |delivery| wire::WatchOccupancyResponse {
            sequence: delivery.sequence,
            now: Some(SystemTime::now().into()),
            now_monotonic_ns: host_monotonic_ns(),
            event: encoder.encode_live(&delivery.event),
        });
        Ok(Response::new(Box::pin(responses)))
    }

    async fn diagnose(
        &self,
        request: Request<wire::DiagnoseRequest>,
    ) -> Result<Response<wire::DiagnoseResponse>, Status> {
        let request = request.into_inner();
        let duration = diagnosis_duration(request.duration)?;
        let mut watch = self
            .watch(Filter::windows(request.pids.clone()), None)
            .await?;
        let pids = self.or_every_jvm(request.pids).await?;
        let service = self.clone();
        let mut session = CheckSession::start(&pids, duration, move |pid| {
            let service = service.clone();
            async move {
                let census = service.ask(move |engine| engine.census(pid));
                census.await.ok()?.ok()
            }
        });
        let mut diagnoses = Vec::new();
        loop {
            tokio::select! {
                delivery = watch.next() => match delivery? {
                    Some(delivery) => session.observe(&delivery.event),
                    None => break,
                },
                diagnosis = session.next() => match diagnosis {
                    Some(diagnosis) => diagnoses.push(diagnosis),
                    None => break,
                },
            }
        }
        diagnoses.extend(session.so_far());
        diagnoses.sort_by_key(|diagnosis| diagnosis.jvm.pid);
        Ok(Response::new(wire::DiagnoseResponse {
            diagnoses: diagnoses.to_wire(),
        }))
    }

    async fn list_threads(
        &self,
        request: Request<wire::ListThreadsRequest>,
    ) -> Result<Response<wire::ListThreadsResponse>, Status> {
        let pids = request.into_inner().pids;
        check_count(&pids)?;
        let _permit = self.admit()?;
        let were_named = !pids.is_empty();
        let mut censuses = Vec::new();
        for pid in self.or_every_jvm(pids).await? {
            match self.ask(move |engine| engine.census(pid)).await? {
                Ok(census) => censuses.push(census.to_wire()),
                Err(gone) if gone.kind == RejectionKind::NoSuchProcess && !were_named => {}
                Err(rejection) => return Err(rejection.into()),
            }
        }
        Ok(Response::new(wire::ListThreadsResponse { censuses }))
    }

    async fn query_episodes(
        &self,
        request: Request<wire::QueryEpisodesRequest>,
    ) -> Result<Response<wire::QueryEpisodesResponse>, Status> {
        let _permit = self.admit()?;
        let (filter, page): (HistoryFilter, PageRequest) =
            FromWire::from_wire(request.into_inner()).map_err(invalid)?;
        check_filter(&filter)?;
        let read = self.read_history(move |reader| reader.episodes(&filter, &page));
        let page = read.await?;
        Ok(Response::new(wire::QueryEpisodesResponse {
            episodes: page.episodes.to_wire(),
            next_page_token: page.next_token,
        }))
    }

    async fn summarize_history(
        &self,
        request: Request<wire::SummarizeHistoryRequest>,
    ) -> Result<Response<wire::SummarizeHistoryResponse>, Status> {
        let _permit = self.admit()?;
        let filter = HistoryFilter::from_wire(request.into_inner()).map_err(invalid)?;
        check_filter(&filter)?;
        let read = self.read_history(move |reader| Ok(reader.summarize(&filter)?.to_wire()));
        read.await.map(Response::new)
    }

    type ReplayHistoryStream = BoxStream<wire::ReplayHistoryResponse>;

    async fn replay_history(
        &self,
        request: Request<wire::ReplayHistoryRequest>,
    ) -> Result<Response<Self::ReplayHistoryStream>, Status> {
        let permit = self.admit()?;
        let request = request.into_inner();
        let filter = HistoryFilter {
            since: FromWire::from_wire(request.since).map_err(invalid)?,
            until: FromWire::from_wire(request.until).map_err(invalid)?,
            pids: request.pids,
            jvm: request.jvm,
            ..HistoryFilter::default()
        };
        check_filter(&filter)?;
        let replay = self.read_history(move |reader| reader.replay(&filter));
        // The stream keeps the permit for as long as it lives.
        let start = (self.clone(), replay.await?, permit);
        let parts = stream::try_unfold(start, |(service, mut replay, permit)| async move {
            let read = service.read_history(move |_| Ok((replay.next_part()?, replay)));
            let (part, replay) = read.await?;
            Ok::<_, Status>((!part.is_empty()).then_some((part, (service, replay, permit))))
        });
        let mut encoder = WindowEncoder::default();
        let events = parts.map_ok(|part| stream::iter(part.into_iter().map(Ok::<_, Status>)));
        let responses = events
            .try_flatten()
            .map_ok(move |event| encoder.encode_replayed(&event));
        Ok(Response::new(Box::pin(responses)))
    }
}

impl Service {
    pub(super) fn new(hub: Hub, engine: Arc<dyn EngineControl>, history: Option<History>) -> Self {
        Self {
            hub,
            engine,
            history,
            calls: Semaphore::new(MAX_CALLS).into(),
            reads: Semaphore::new(MAX_READS).into(),
        }
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit, Status> {
        self.calls.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!(
                "the daemon is serving its limit of {MAX_CALLS} calls; end one, or try again later"
            ))
        })
    }

    async fn read_history<T: Send + 'static>(
        &self,
        work: impl FnOnce(&HistoryReader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Status> {
        let history = self.history.clone().ok_or_else(|| {
            Status::failed_precondition(
                "this daemon keeps no history; start it with a state directory (--state-dir)",
            )
        })?;
        let turn = self.reads.clone().acquire_owned().await;
        let read = blocking(move || {
            let _turn = turn;
            work(history.history_reader())
        });
        Ok(read.await??)
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn EngineControl) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let engine = self.engine.clone();
        blocking(move || question(&*engine)).await
    }

    async fn watch(
        &self,
        filter: Filter,
        resume_after: Option<u64>,
    ) -> Result<ActiveWatch, Status> {
        check_count(&filter.pids)?;
        let permit = self.admit()?;
        let (pids, wants_windows) = (filter.pids.clone(), filter.occupancy);
        // Subscribing first, a JVM that ends right after the attach still sends its `detached`.
        let subscription = if wants_windows {
            self.hub.subscribe(filter)
        } else {
            self.hub.subscribe_resumable(filter, resume_after)
        };
        // A client that resumes must get the last events of a JVM that has ended meanwhile, and
        // attaching to that JVM would fail.
        let is_resumed = subscription.is_resumed;
        let focus = self.ask(move |engine| {
            let mut new_pids = pids.iter().filter(|_| !is_resumed);
            let attached = new_pids.try_for_each(|pid| engine.attach(*pid));
            attached.map(|()| engine.focus(&pids, wants_windows))
        });
        Ok(ActiveWatch {
            subscription,
            _focus: focus.await??,
            _permit: permit,
        })
    }

    /// The PIDs, or those of every watched JVM if there are none. Sorted, without repeats.
    async fn or_every_jvm(&self, mut pids: Vec<u32>) -> Result<Vec<u32>, Status> {
        if pids.is_empty() {
            let jvms = self.ask(|engine| engine.jvms()).await?.into_iter();
            pids.extend(jvms.filter(|jvm| jvm.refusal.is_none()).map(|jvm| jvm.pid));
        }
        pids.sort_unstable();
        pids.dedup();
        Ok(pids)
    }
}

impl ActiveWatch {
    async fn next(&mut self) -> Result<Option<Delivery>, Status> {
        let delivery = self.subscription.next().await;
        delivery.map_err(|overrun| Status::resource_exhausted(overrun.to_string()))
    }

    fn into_stream(self) -> impl Stream<Item = Result<Delivery, Status>> {
        stream::try_unfold(self, |mut watch| async move {
            Ok(watch.next().await?.map(|delivery| (delivery, watch)))
        })
    }
}

/// Does `work` on a thread that may block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Status> {
    let result = tokio::task::spawn_blocking(work).await;
    result.map_err(|error| Status::internal(error.to_string()))
}

fn check_filter(filter: &HistoryFilter) -> Result<(), Status> {
    if filter.until.is_some() && filter.since > filter.until {
        return Err(Status::invalid_argument(
            "the request has `since` after `until`; swap them",
        ));
    }
    check_count(&filter.pids)
}

fn diagnosis_duration(requested: Option<prost_types::Duration>) -> Result<Duration, Status> {
    match requested.map(Duration::try_from) {
        None => Ok(DEFAULT_DIAGNOSIS),
        Some(Ok(duration)) if duration <= LONGEST_DIAGNOSIS => Ok(duration),
        Some(Ok(_)) => Err(Status::invalid_argument(format!(
            "the duration is over {LONGEST_DIAGNOSIS:?}; use WatchOccupancy to observe for longer"
        ))),
        Some(Err(_)) => Err(invalid(Malformed("duration"))),
    }
}
