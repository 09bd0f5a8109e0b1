//! `WatchOccupancy`, `Diagnose` and `ListThreads`.

use std::time::{Duration, SystemTime};

use pinwatch::api::Hub;
use pinwatch::model::*;
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_client::PinwatchServiceClient;
use tonic::Code;

use crate::support::*;

/// Five idle seconds that start after any subscription.
fn window(pid: u32) -> Event {
    let window = Occupancy {
        carrier_waits: Default::default(),
        stalls: None,
        wall: Vec::new(),
        throttling: None,
        halt: None,
        lacks_cpu_samples: false,
        missed_carriers: 0,
        pid,
        start_time: SystemTime::UNIX_EPOCH,
        start_monotonic_ns: u64::MAX / 2,
        duration_ns: 5000 * MILLISECOND,
        carriers: Vec::new(),
        pool: None,
        queue: Queue::default(),
        sites: Vec::new(),
        cpu_sites: Vec::new(),
        uncaptured: 0,
        lost: 0,
    };
    Event::Occupancy(window.into())
}

#[tokio::test]
async fn each_stream_carries_only_what_was_asked_for() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut episodes = daemon.watch(Filter::default()).await;
    let mut windows = daemon.watch(Filter::windows(vec![1])).await;
    let mut both = daemon
        .watch(Filter {
            min_duration: Duration::from_millis(250),
            ..Filter::windows(Vec::new())
        })
        .await;
    let (short, long) = (event(closed(1, 5)), event(open(2)));
    daemon.publish([window(1), window(2), short.clone(), long.clone()]);
    daemon.hub.close();
    assert_eq!(read_to_end(&mut episodes).await, [short, long.clone()]);
    assert_eq!(read_to_end(&mut windows).await, [window(1)]);
    assert_eq!(read_to_end(&mut both).await, [window(1), window(2), long]);
}

#[tokio::test]
async fn windows_are_short_only_while_a_stream_wants_them() {
    let daemon = Daemon::start(Hub::default()).await;
    let _episodes = daemon.watch(Filter::default()).await;
    let windows = daemon.watch(Filter::windows(vec![1])).await;
    assert_eq!(daemon.engine.foci.receiver_count(), 1);
    drop(windows);
    soon(daemon.engine.foci.closed()).await;
}

#[tokio::test]
async fn an_empty_request_diagnoses_every_jvm() {
    let daemon = Daemon::start(Hub::default()).await;
    daemon.publish([1, 2].map(|pid| Event::Attached(jvm(pid).into())));
    daemon.publish([Event::Deadlock(deadlock(1, false).into())]);
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    let call = tokio::spawn(async move { client.diagnose(wire::DiagnoseRequest::default()).await });
    soon(async {
        while daemon.engine.foci.is_closed() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
    daemon.publish([window(2)]);
    let diagnoses = soon(call).await.unwrap().unwrap().into_inner().diagnoses;
    let verdicts: Vec<_> = diagnoses.iter().map(wire::Diagnosis::verdict).collect();
    assert_eq!(
        verdicts,
        [wire::Verdict::Deadlocked, wire::Verdict::Healthy]
    );
    assert_eq!(diagnoses[1].threads.as_ref().unwrap().total, 780);
}

#[tokio::test]
async fn a_diagnosis_is_refused_with_the_reason() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    for (pid, seconds, code) in [
        (1, 301, Code::InvalidArgument),
        (1, -1, Code::InvalidArgument),
        (3, 300, Code::NotFound),
    ] {
        let request = wire::DiagnoseRequest {
            pids: vec![pid],
            duration: Some(prost_types::Duration { seconds, nanos: 0 }),
        };
        assert_eq!(
            soon(client.diagnose(request)).await.unwrap_err().code(),
            code
        );
    }
}

#[tokio::test]
async fn threads_are_listed_for_every_jvm_or_refused() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    let response = soon(client.list_threads(wire::ListThreadsRequest::default())).await;
    let censuses = response.unwrap().into_inner().censuses;
    let pids: Vec<_> = censuses.iter().map(|census| census.pid).collect();
    assert_eq!(pids, [1, 2]);
    let refused = soon(client.list_threads(wire::ListThreadsRequest { pids: vec![3] })).await;
    assert_eq!(refused.unwrap_err().code(), Code::NotFound);
}
