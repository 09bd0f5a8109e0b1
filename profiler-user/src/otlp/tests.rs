use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry::logs::AnyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogRecord};
use tokio::time::sleep;

use super::sender::{QUEUE_RECORDS, forward};
use crate::api::Hub;
use crate::model::{Episode, Event, Filter, Jvm, Occupancy, Pod, Trace, samples};

type RecordOfPod = (Option<String>, SdkLogRecord);

/// Takes a second for each request.
#[derive(Clone, Debug, Default)]
struct Collector {
    is_down: Arc<AtomicBool>,
    pod: Option<String>,
    received: Arc<Mutex<Vec<RecordOfPod>>>,
}

impl LogExporter for Collector {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        sleep(Duration::from_secs(1)).await;
        if self.is_down.load(Ordering::Relaxed) {
            return Err(OTelSdkError::InternalFailure("down".into()));
        }
        let records = batch
            .iter()
            .map(|(record, _)| (self.pod.clone(), record.clone()));
        self.received.lock().unwrap().extend(records);
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.pod = resource
            .get(&"k8s.pod.name".into())
            .map(|it| it.to_string());
    }
}

impl Collector {
    fn named(&self, name: &str) -> Vec<(Option<String>, SdkLogRecord)> {
        let mut received = self.received.lock().unwrap().clone();
        received.retain(|(_, record)| record.event_name() == Some(name));
        received
    }
}

fn attribute(record: &SdkLogRecord, name: &str) -> AnyValue {
    let mut attributes = record.attributes_iter();
    attributes
        .find(|(key, _)| key.as_str() == name)
        .unwrap()
        .1
        .clone()
}

/// Returns how many records were lost.
async fn run(collector: &Collector, publish: impl AsyncFnOnce(&Hub)) -> u64 {
    let (hub, lost) = (Hub::default(), Cell::new(0));
    let subscription = hub.subscribe(Filter {
        occupancy: true,
        ..Filter::default()
    });
    let publishing = async {
        hub.publish(Event::Attached(samples::jvm().into()));
        publish(&hub).await;
        hub.close();
    };
    let count_loss = |count| lost.update(|all: u64| all + count);
    tokio::join!(
        forward(subscription, collector.clone(), count_loss),
        publishing
    );
    lost.get()
}

fn episode(id: u64) -> Event {
    Event::Episode(Arc::new(Episode {
        id,
        ..samples::episode()
    }))
}

#[tokio::test(start_paused = true)]
async fn an_episode_has_its_span_and_the_pod_that_became_known_after_the_attach() {
    let collector = Collector::default();
    let trace = Trace::new("ab".repeat(16), "cd".repeat(8));
    run(&collector, async |hub| {
        let pod = Some(Pod::new("prod", "shop-0", "app"));
        hub.publish(Event::Attached(
            Jvm {
                pod,
                ..samples::jvm()
            }
            .into(),
        ));
        hub.publish(Event::Episode(Arc::new(Episode {
            trace,
            ..samples::episode()
        })));
    })
    .await;
    let [(pod, record)] = &collector.named("pinwatch.episode")[..] else {
        panic!("{collector:?}");
    };
    assert_eq!(pod.as_deref(), Some("shop-0"));
    let context = record.trace_context().unwrap();
    assert_eq!(context.trace_id.to_string(), "ab".repeat(16));
    assert_eq!(context.span_id.to_string(), "cd".repeat(8));
    assert_eq!(
        attribute(record, "pinwatch.cause"),
        samples::episode().cause.name().into()
    );
}

#[tokio::test(start_paused = true)]
async fn an_episode_that_never_ends_is_sent_once() {
    let collector = Collector::default();
    run(&collector, async |hub| {
        let open = Episode {
            ending: None,
            ..samples::episode()
        };
        let start_ns = crate::process::host_monotonic_ns();
        hub.publish(Event::Episode(Arc::new(Episode {
            start_monotonic_ns: start_ns,
            ..open
        })));
        for second in 1..20 {
            let start_monotonic_ns = start_ns + second * 1_000_000_000;
            hub.publish(Event::Occupancy(Arc::new(Occupancy {
                start_monotonic_ns,
                ..samples::occupancy()
            })));
        }
    })
    .await;
    let states = collector.named("pinwatch.episode").into_iter();
    let states = Vec::from_iter(states.map(|(_, it)| attribute(&it, "pinwatch.state")));
    assert_eq!(states, ["open".into()]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_collector_loses_episodes_and_no_deadlock_and_is_told_how_many() {
    const SENT: u64 = 5000;
    let collector = Collector::default();
    let lost = run(&collector, async |hub| {
        (0..SENT).map(episode).for_each(|event| hub.publish(event));
        hub.publish(Event::Deadlock(samples::deadlock().into()));
    })
    .await;
    let episodes = collector.named("pinwatch.episode").len();
    assert!(episodes <= QUEUE_RECORDS + 128, "{episodes}");
    assert_eq!(episodes as u64 + lost, SENT);
    let counts = ["pinwatch.deadlock", "pinwatch.incident"].map(|it| collector.named(it).len());
    assert_eq!(counts, [1, 1]);
    let reports = collector.named("pinwatch.lost");
    assert_eq!(
        attribute(&reports[0].1, "pinwatch.count"),
        (lost as i64).into()
    );
}

#[tokio::test(start_paused = true)]
async fn a_collector_that_comes_back_gets_the_later_records() {
    let collector = Collector::default();
    collector.is_down.store(true, Ordering::Relaxed);
    let lost = run(&collector, async |hub| {
        (0..3).map(episode).for_each(|event| hub.publish(event));
        sleep(Duration::from_secs(10)).await;
        collector.is_down.store(false, Ordering::Relaxed);
        hub.publish(episode(3));
    })
    .await;
    let counts = ["pinwatch.episode", "pinwatch.lost"].map(|it| collector.named(it).len());
    assert_eq!((lost, counts), (3, [1, 1]));
}
