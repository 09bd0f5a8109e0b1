//! The history over gRPC.

use std::time::{Duration, SystemTime};

use pinwatch::api::{ClientError, Hub, ServeOptions, feed_history};
use pinwatch::model::*;
use pinwatch::store::{History, HistoryReader, StoreOptions};
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_client::PinwatchServiceClient;
use tempfile::TempDir;
use tonic::Code;

use crate::support::*;

#[tokio::test]
async fn what_the_hub_publishes_can_be_paged_summed_and_replayed() {
    let (directory, hub) = (TempDir::new().unwrap(), Hub::default());
    let history = History::start(StoreOptions {
        directory: directory.path().into(),
        ..StoreOptions::default()
    });
    let feeding = feed_history(&hub, history.clone());
    let options = ServeOptions {
        history: Some(history),
        tcp: None,
    };
    let daemon = Daemon::start_with(hub, options).await;
    let recent = |id| {
        event(Episode {
            start_time: SystemTime::now(),
            ..closed(id, id)
        })
    };
    daemon.publish([
        Event::Attached(jvm(1).into()),
        Event::Deadlock(deadlock(1, false).into()),
    ]);
    daemon.publish((1..=150).map(recent));

    let (mut client, everything) = (daemon.client().await, HistoryFilter::default());
    let mut longest = PageRequest {
        order: EpisodeOrder::Longest,
        size: 1000,
        token: String::new(),
    };
    soon(async {
        while client
            .episodes(&everything, &longest)
            .await
            .unwrap()
            .episodes
            .len()
            < 150
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    })
    .await;
    longest.size = 2;
    let filter = HistoryFilter {
        min_duration: Duration::from_millis(148),
        ..HistoryFilter::default()
    };
    let first = client.episodes(&filter, &longest).await.unwrap();
    longest.token = first.next_token;
    let second = client.episodes(&filter, &longest).await.unwrap();
    let episodes = first.episodes.iter().chain(&second.episodes);
    assert!(
        episodes
            .map(|episode| episode.duration_ns / MILLISECOND)
            .eq([150, 149, 148])
    );
    assert_eq!(second.next_token, "");

    let summary = client.summarize(&everything).await.unwrap();
    assert_eq!(
        (&summary.jvms[0].jvm, summary.deadlocks.len()),
        (&jvm(1), 1)
    );
    let (mut replay, mut events) = (client.replay(&everything).await.unwrap(), Vec::new());
    while let Some(event) = soon(replay.next()).await.unwrap() {
        events.push(event);
    }
    assert_eq!(
        (&events[0], events.len()),
        (&Event::Attached(jvm(1).into()), 152)
    );

    let another_name = HistoryFilter {
        jvm: "orders".into(),
        ..HistoryFilter::default()
    };
    longest.token.clear();
    let page = client.episodes(&another_name, &longest).await.unwrap();
    let summary = client.summarize(&another_name).await.unwrap();
    assert!(page.episodes.is_empty() && summary.jvms.is_empty());
    let mut replay = client.replay(&another_name).await.unwrap();
    assert_eq!(soon(replay.next()).await.unwrap(), None);

    let mut stock = PinwatchServiceClient::new(daemon.channel().await);
    let empty = wire::QueryEpisodesRequest::default;
    let page = stock.query_episodes(empty()).await.unwrap().into_inner();
    assert_eq!(
        (page.episodes.len(), page.next_page_token.is_empty()),
        (100, false)
    );
    let spoilers: [fn(&mut wire::QueryEpisodesRequest); 4] = [
        |request| request.page_token = "next".into(),
        |request| request.order = Some(9),
        |request| request.pids = vec![1; 1025],
        |request| {
            (request.since, request.until) =
                (Some(SystemTime::now().into()), Some(Default::default()))
        },
    ];
    for spoil in spoilers {
        let mut request = empty();
        spoil(&mut request);
        let status = stock.query_episodes(request).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    }

    // The last events are committed, and the file is let go of.
    daemon.publish([Event::Detached { pid: 1 }]);
    daemon.stop().await;
    soon(feeding).await.unwrap();
    let archive = HistoryReader::open(directory.path()).unwrap();
    assert!(archive.summarize(&everything).unwrap().jvms[0].has_ended);
}

#[tokio::test]
async fn a_daemon_without_history_says_so() {
    let daemon = Daemon::start(Hub::default()).await;
    let result = daemon
        .client()
        .await
        .summarize(&HistoryFilter::default())
        .await;
    assert!(
        matches!(result, Err(ClientError::Rejected(why)) if why.message.contains("no history"))
    );
}
