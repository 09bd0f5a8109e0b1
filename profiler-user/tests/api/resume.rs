//! Going on with a stream after a reconnect.

use pinwatch::api::{EventStream, Hub};
use pinwatch::convert::{ToWire, WindowDecoder};
use pinwatch::model::*;
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_client::PinwatchServiceClient;
use tonic::Streaming;

use crate::support::*;

const GAP: Event = Event::Lost(Loss {
    pid: None,
    stage: LossStage::Gap,
    count: 1,
});

/// No command of pinwatch resumes, so this calls the server as another program would.
async fn resume(
    daemon: &Daemon,
    filter: &Filter,
    sequence: u64,
) -> Streaming<wire::WatchEpisodesResponse> {
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    let request = wire::WatchEpisodesRequest {
        resume_after: Some(sequence),
        ..filter.to_wire()
    };
    soon(client.watch_episodes(request))
        .await
        .unwrap()
        .into_inner()
}

async fn read_resumed(mut stream: Streaming<wire::WatchEpisodesResponse>) -> Vec<Event> {
    let (mut events, mut sequence) = (Vec::new(), 0);
    while let Some(response) = soon(stream.message()).await.unwrap() {
        assert!(response.sequence > sequence);
        sequence = response.sequence;
        events.push(
            WindowDecoder::default()
                .decode_live(response.event.unwrap())
                .unwrap(),
        );
    }
    events
}

/// Reads this many events, and returns the last one's sequence.
async fn skip(stream: &mut EventStream, count: usize) -> u64 {
    let mut sequence = 0;
    for _ in 0..count {
        sequence = soon(stream.next()).await.unwrap().unwrap().sequence;
    }
    sequence
}

#[tokio::test]
async fn a_client_gets_what_was_in_flight_and_what_came_while_it_was_away() {
    let daemon = Daemon::start(Hub::default()).await;
    let events = [
        Event::Attached(jvm(1).into()),
        event(closed(1, 5)),
        event(closed(2, 5)),
        event(closed(3, 5)),
        Event::Detached { pid: 1 },
    ];
    let filter = Filter::default();
    let mut left = daemon.watch(filter.clone()).await;
    let mut lingering = daemon.watch(filter.clone()).await;
    daemon.publish(events[..3].to_vec());
    let sequences = [skip(&mut left, 2).await, skip(&mut lingering, 2).await];
    drop(left);
    daemon.publish(events[3..].to_vec());

    // The first is there twice, since a resumed stream may break before its first message.
    let mut streams = Vec::new();
    for sequence in [sequences[0], sequences[0], sequences[1]] {
        streams.push(resume(&daemon, &filter, sequence).await);
    }
    drop(lingering);
    daemon.hub.close();
    for stream in streams {
        assert_eq!(read_resumed(stream).await, events[2..]);
    }
}

#[tokio::test]
async fn a_restarted_daemon_or_another_filter_is_a_gap() {
    let (old, new) = (
        Daemon::start(Hub::default()).await,
        Daemon::start(Hub::default()).await,
    );
    let mut sequences = Vec::new();
    for daemon in [&old, &new] {
        daemon.publish([Event::Attached(jvm(1).into())]);
        sequences.push(skip(&mut daemon.watch(Filter::default()).await, 1).await);
    }
    let other = Filter {
        pids: vec![1],
        ..Filter::default()
    };

    let restarted = resume(&new, &Filter::default(), sequences[0]).await;
    let refiltered = resume(&new, &other, sequences[1]).await;
    new.hub.close();
    for stream in [restarted, refiltered] {
        assert_eq!(
            read_resumed(stream).await,
            [GAP, Event::Attached(jvm(1).into())]
        );
    }
}

#[tokio::test]
async fn too_many_missed_events_are_a_gap() {
    for (missed, is_gap) in [(4096, false), (4097, true)] {
        let hub = Hub::default();
        let mut first = hub.subscribe_resumable(Filter::default(), None);
        hub.publish(Event::Attached(jvm(1).into()));
        let sequence = first.next().await.unwrap().unwrap().sequence;
        drop(first);
        (0..missed).for_each(|id| hub.publish(event(closed(id, 5))));
        let mut second = hub.subscribe_resumable(Filter::default(), Some(sequence));
        let expected = if is_gap { GAP } else { event(closed(0, 5)) };
        assert_eq!(second.next().await.unwrap().unwrap().event, expected);
    }
}
