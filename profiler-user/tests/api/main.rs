//! The gRPC server and client over a real Unix socket, with a fake engine.

mod history;
mod limits;
mod occupancy;
mod relabel;
mod resume;
mod socket;
mod support;
mod tls;

use std::time::Duration;

use pinwatch::api::{Client, ClientError, EngineControl, Hub, Listing};
use pinwatch::model::*;
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_client::PinwatchServiceClient;
use tonic::Code;

use support::*;

#[tokio::test]
async fn lists_jvms_in_order_with_the_scope() {
    let daemon = Daemon::start(Hub::default()).await;
    let listing = daemon.client().await.list_jvms().await.unwrap();
    assert_eq!(
        listing,
        Listing {
            jvms: vec![jvm(1), jvm(2)],
            scope_pids: vec![1, 2]
        }
    );
}

#[tokio::test]
async fn a_new_client_catches_up_and_then_follows() {
    let daemon = Daemon::start(Hub::default()).await;
    let standing = Event::Deadlock(deadlock(1, false).into());
    let dissolving = |ended| Deadlock {
        pid: 2,
        ..deadlock(2, ended)
    };
    daemon.publish([
        Event::Attached(jvm(1).into()),
        standing.clone(),
        event(open(10)),
        event(open(11)),
        event(closed(11, 300)),
        Event::Attached(jvm(2).into()),
        Event::Deadlock(dissolving(false).into()),
        Event::Deadlock(dissolving(true).into()),
        Event::Attached(jvm(3).into()),
        Event::Detached { pid: 3 },
    ]);
    let mut stream = daemon.watch(Filter::default()).await;
    daemon.publish([event(closed(10, 400))]);
    daemon.stop().await;

    let events = read_to_end(&mut stream).await;
    let Event::Episode(caught_up) = &events[2] else {
        panic!("{events:?}")
    };
    // It began when the host booted.
    assert!(caught_up.duration_ns > open(10).duration_ns);
    assert_eq!(
        events,
        [
            Event::Attached(jvm(1).into()),
            Event::Attached(jvm(2).into()),
            event(Episode {
                duration_ns: caught_up.duration_ns,
                ..open(10)
            }),
            standing,
            event(closed(10, 400)),
        ]
    );
}

#[tokio::test]
async fn the_server_filters_by_jvm_duration_and_cause() {
    let daemon = Daemon::start(Hub::default()).await;
    let filter = Filter {
        pids: vec![1],
        min_duration: Duration::from_millis(20),
        causes: vec![Cause::MonitorHeld],
        occupancy: false,
    };
    let mut stream = daemon.watch(filter).await;
    let loss = |pid| {
        Event::Lost(Loss {
            pid,
            stage: LossStage::Kernel,
            count: 1,
        })
    };
    daemon.publish([
        Event::Attached(jvm(2).into()),
        event(closed(1, 19)),
        event(closed(2, 20)),
        event(Episode {
            pid: 2,
            ..closed(3, 50)
        }),
        event(Episode {
            cause: Cause::FileIo,
            ..closed(4, 50)
        }),
        loss(Some(2)),
        loss(None),
    ]);
    daemon.stop().await;
    assert_eq!(
        read_to_end(&mut stream).await,
        [event(closed(2, 20)), loss(None)]
    );
}

#[tokio::test]
async fn a_hold_that_never_ends_reaches_a_client_with_a_high_minimum() {
    let daemon = Daemon::start(Hub::default()).await;
    let min_duration = Duration::from_millis(300);
    let mut stream = daemon
        .watch(Filter {
            min_duration,
            ..Filter::default()
        })
        .await;
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let now_ns = Duration::try_from(now).unwrap().as_nanos() as u64;
    daemon.publish([event(Episode {
        start_monotonic_ns: now_ns - 250 * MILLISECOND,
        ..open(1)
    })]);

    let delivery = soon(stream.next()).await.unwrap().unwrap();
    let Event::Episode(episode) = delivery.event else {
        panic!("{delivery:?}")
    };
    assert_eq!((episode.id, episode.ending), (1, None));
    assert!(episode.duration_ns >= 300 * MILLISECOND);
}

#[tokio::test]
async fn an_empty_request_means_every_jvm_from_a_millisecond() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    let call = client.watch_episodes(wire::WatchEpisodesRequest::default());
    let mut stream = soon(call).await.unwrap().into_inner();
    daemon.publish([
        event(closed(1, 0)),
        event(Episode {
            pid: 9,
            ..closed(2, 1)
        }),
    ]);

    let response = soon(stream.message()).await.unwrap().unwrap();
    assert!(response.sequence > 0 && response.now.is_some() && response.now_monotonic_ns > 0);
    let Some(wire::watch_episodes_response::Event::Episode(episode)) = response.event else {
        panic!("{response:?}")
    };
    assert_eq!(
        (episode.id, episode.state()),
        (2, wire::EpisodeState::Closed)
    );
}

#[tokio::test]
async fn a_bad_request_is_an_invalid_argument() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut client = PinwatchServiceClient::new(daemon.channel().await);
    let negative = Some(prost_types::Duration {
        seconds: -1,
        nanos: 0,
    });
    for request in [
        wire::WatchEpisodesRequest {
            min_duration: negative,
            ..Default::default()
        },
        wire::WatchEpisodesRequest {
            causes: vec![0],
            ..Default::default()
        },
        wire::WatchEpisodesRequest {
            pids: vec![1; 1025],
            ..Default::default()
        },
    ] {
        let status = soon(client.watch_episodes(request)).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    }
}

#[tokio::test]
async fn a_rejection_reaches_the_client_whole() {
    let daemon = Daemon::start(Hub::default()).await;
    let mut client = daemon.client().await;
    for pid in 3..=6 {
        let filter = Filter {
            pids: vec![1, pid],
            ..Filter::default()
        };
        let Err(ClientError::Rejected(rejection)) = client.watch(&filter).await else {
            panic!("pid {pid} was not rejected")
        };
        assert_eq!(Err(rejection), daemon.engine.attach(pid));
    }
}

#[tokio::test]
async fn a_slow_client_is_told_what_it_lost_and_slows_nobody() {
    const EPISODES: u64 = 200;
    let daemon = Daemon::start(Hub::with_capacity(8)).await;
    let mut slow = daemon.watch(Filter::default()).await;
    let mut fast = daemon.watch(Filter::default()).await;
    // Large enough to fill the buffers of the transport.
    let carrier = Carrier {
        tid: 1,
        name: Some("x".repeat(50_000)),
    };
    for id in 0..EPISODES {
        let episode = event(Episode {
            carrier: carrier.clone(),
            ..closed(id, 5)
        });
        daemon.publish([episode.clone()]);
        assert!(soon(fast.next()).await.unwrap().unwrap().event == episode);
    }
    daemon.hub.close();

    let (mut received, mut lost) = (0, 0);
    for event in read_to_end(&mut slow).await {
        match event {
            Event::Episode(_) => received += 1,
            Event::Lost(Loss {
                stage: LossStage::Client,
                count,
                ..
            }) => lost += count,
            other => panic!("{other:?}"),
        }
    }
    assert!(lost > 0);
    assert_eq!(received + lost, EPISODES);
}

#[tokio::test]
async fn subscribers_that_race_with_the_engine_see_no_gap_and_no_repeat() {
    const JVMS: u32 = 2000;
    let hub = Hub::default();
    let publisher = hub.clone();
    let engine = tokio::task::spawn_blocking(move || {
        (0..JVMS).for_each(|pid| publisher.publish(Event::Attached(jvm(pid).into())));
        publisher.close();
    });
    let subscriptions: Vec<_> = (0..20).map(|_| hub.subscribe(Filter::default())).collect();
    for mut subscription in subscriptions {
        for pid in 0..JVMS {
            let delivery = soon(subscription.next()).await.unwrap().unwrap();
            assert_eq!(delivery.event, Event::Attached(jvm(pid).into()));
        }
        assert_eq!(soon(subscription.next()).await, Ok(None));
    }
    soon(engine).await.unwrap();
}

#[tokio::test]
async fn both_versions_of_reflection_know_the_service() {
    let daemon = Daemon::start(Hub::default()).await;
    macro_rules! assert_reflects {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
                server_reflection_response::MessageResponse,
            };
            let symbol = MessageRequest::FileContainingSymbol("pinwatch.v1.PinwatchService".into());
            let request = ServerReflectionRequest {
                host: String::new(),
                message_request: Some(symbol),
            };
            let mut client = ServerReflectionClient::new(daemon.channel().await);
            let call = client.server_reflection_info(tokio_stream::once(request));
            let mut responses = soon(call).await.unwrap().into_inner();
            let response = soon(responses.message())
                .await
                .unwrap()
                .unwrap()
                .message_response;
            assert!(
                matches!(response, Some(MessageResponse::FileDescriptorResponse(_))),
                "{response:?}"
            );
        }};
    }
    assert_reflects!(v1);
    assert_reflects!(v1alpha);
}

#[tokio::test]
async fn a_stopped_daemon_leaves_no_socket() {
    let mut daemon = Daemon::start(Hub::default()).await;
    let (path, _folder) = (daemon.path.clone(), daemon.folder.take());
    assert!(path.exists());
    daemon.stop().await;
    assert!(!path.exists());
    assert!(matches!(
        Client::connect(&path, PATIENCE).await,
        Err(ClientError::NoDaemon(_))
    ));
}

#[tokio::test]
async fn health_says_not_serving_on_the_way_down() {
    use tonic_health::pb::health_check_response::ServingStatus;
    use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

    let daemon = Daemon::start(Hub::default()).await;
    let mut health = HealthClient::new(daemon.channel().await);
    let mut statuses = health
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    let mut next = async || soon(statuses.message()).await.unwrap().unwrap().status();
    assert_eq!(next().await, ServingStatus::Serving);
    daemon.stop().await;
    assert_eq!(next().await, ServingStatus::NotServing);
}
