use super::WindowDecoder;
use std::fmt::Debug;
use std::time::Duration;

use pinwatch_proto::v1 as wire;
use prost::Message;

use super::{FromWire, Malformed, ToWire};
use crate::model::*;

#[track_caller]
fn assert_round_trips<T: FromWire + PartialEq + Debug>(values: &[T]) {
    for value in values {
        assert_eq!(T::from_wire(value.to_wire()).as_ref(), Ok(value));
    }
}

#[test]
fn every_kind_of_event_survives_encoding() {
    let unnamed = Some(VirtualThread {
        id: u64::MAX,
        name: Some(String::new()),
    });
    let events = [
        Event::Attached(samples::jvm().into()),
        Event::Attached(
            Jvm {
                host: Some("web-3".into()),
                legacy_locking: true,
                pid: 1,
                java_version: None,
                main: None,
                user: Some("shop".into()),
                unit: Some("shop.service".into()),
                container_id: Some("3f".into()),
                pod: Some(Pod::new("prod", "shop-0", "app")),
                is_filtered: true,
                start_time: Some(std::time::UNIX_EPOCH),
                refusal: Some("No.".into()),
                limitation: Some("Little.".into()),
            }
            .into(),
        ),
        Event::Detached { pid: 4711 },
        Event::Sampled(Sampled {
            pid: 4711,
            count: 9,
            total_ns: 900,
        }),
        Event::Episode(samples::bare_episode().into()),
        Event::Episode(samples::full_episode().into()),
        Event::Episode(
            Episode {
                ending: None,
                virtual_thread: unnamed,
                ..samples::episode()
            }
            .into(),
        ),
        Event::Deadlock(samples::deadlock().into()),
        Event::Deadlock(
            Deadlock {
                ended: true,
                carriers: 9,
                ..samples::deadlock()
            }
            .into(),
        ),
        Event::Lost(Loss {
            pid: None,
            stage: LossStage::Kernel,
            count: 12,
        }),
        Event::Lost(Loss {
            pid: Some(4711),
            stage: LossStage::Client,
            count: 1,
        }),
    ];
    for event in events {
        let sent = wire::WatchEpisodesResponse {
            event: event.to_wire(),
            ..Default::default()
        };
        let received = wire::WatchEpisodesResponse::decode(&*sent.encode_to_vec()).unwrap();
        assert_eq!(
            WindowDecoder::default().decode_live(received.event.unwrap()),
            Ok(event)
        );
    }
}

#[test]
fn every_enum_value_round_trips() {
    assert_round_trips(Cause::ALL);
    assert_round_trips(DeadlockKind::ALL);
    assert_round_trips(Ending::ALL);
    assert_round_trips(FutexOutcome::ALL);
    assert_round_trips(LossStage::ALL);
    assert_round_trips(ResourceKind::ALL);
    assert_round_trips(StackGap::ALL);
    assert_round_trips(ThreadState::ALL);
    assert_round_trips(Tier::ALL);
    assert_round_trips(&[
        PinningFrame::NativeFrame,
        PinningFrame::ClassInit {
            class: "Config".into(),
        },
        PinningFrame::ClassLoad {
            class: "Loader".into(),
        },
    ]);
    assert_round_trips(&[
        Dependency::Owner(1),
        Dependency::FirstWaiter(2),
        Dependency::Poller,
        Dependency::Carrier,
    ]);
}

#[test]
fn causes_have_the_same_names_in_json_and_protobuf() {
    for cause in Cause::ALL {
        let name = wire::Cause::try_from(cause.to_wire())
            .unwrap()
            .as_str_name();
        assert_eq!(name, format!("CAUSE_{}", cause.name().to_uppercase()));
    }
}

#[test]
fn an_absent_minimum_is_a_millisecond_and_zero_stays_zero() {
    let default = Filter::from_wire(wire::WatchEpisodesRequest::default()).unwrap();
    assert_eq!(default.min_duration, Duration::from_millis(1));
    assert_round_trips(&[Filter {
        pids: vec![7, 8],
        min_duration: Duration::ZERO,
        causes: vec![Cause::FileIo],
        occupancy: false,
    }]);
}

#[test]
fn a_malformed_message_names_its_field() {
    let episode = samples::episode().to_wire();
    let no_carrier = wire::Episode {
        carrier: None,
        ..episode.clone()
    };
    assert_eq!(Episode::from_wire(no_carrier), Err(Malformed("carrier")));
}

#[test]
fn values_from_a_newer_pinwatch_are_unknown() {
    let mut wire = samples::full_episode().to_wire();
    wire.cause = 99;
    wire.ending = Some(99);
    let stack = wire.stack.as_mut().unwrap();
    stack.gap = Some(99);
    stack.frames[0].tier = 99;
    stack.frames[0].obstacle = Some(wire::Obstacle {
        kind: 99,
        class_name: None,
    });
    wire.owner.as_mut().unwrap().state = Some(99);
    wire.waits_for.as_mut().unwrap().kind = 99;
    let episode = Episode::from_wire(wire).unwrap();
    assert_eq!(
        (episode.cause, episode.ending),
        (Cause::Unknown, Some(Ending::Unknown))
    );
    let frame = &episode.stack.frames[0];
    assert_eq!(
        (episode.stack.gap, frame.tier, &frame.obstacle),
        (Some(StackGap::Unknown), Tier::Unknown, &None)
    );
    assert_eq!(episode.owner.as_ref().unwrap().state, None);
    assert_eq!(
        episode.waits_for.as_ref().unwrap().kind,
        ResourceKind::Unknown
    );
    assert_round_trips(&[episode]);

    let held = [98, 99].map(|cause| wire::HeldTime { cause, held_ns: 5 });
    let time = CarrierTime::from_wire(wire::CarrierTime {
        held: held.into(),
        ..Default::default()
    });
    assert_eq!(time.unwrap().held_ns, [(Cause::Unknown, 10)].into());
    let request = wire::WatchEpisodesRequest {
        causes: vec![99],
        ..Default::default()
    };
    assert_eq!(Filter::from_wire(request), Err(Malformed("cause")));
}

#[test]
fn a_census_survives_encoding() {
    assert_round_trips(&[samples::census(), Census::default()]);
}

#[test]
fn a_diagnosis_may_have_no_findings_or_those_of_a_newer_pinwatch() {
    let mut message = wire::Diagnosis {
        jvm: Some(samples::jvm().to_wire()),
        verdict: Verdict::Healthy.to_wire(),
        notes: vec!["A note.".into()],
        time: Some(Default::default()),
        queue: Some(Default::default()),
        ..Default::default()
    };
    let stored = Diagnosis::from_wire(message.clone()).unwrap();
    assert_eq!((stored.notes.len(), stored.findings.len()), (1, 0));

    message.findings.push(wire::Finding {
        code: "from_the_future".into(),
        text: "A note.".into(),
    });
    let newer = Diagnosis::from_wire(message.clone()).unwrap();
    assert_eq!(newer.to_wire(), message);
    assert_eq!(
        serde_json::json!(newer)["findings"][0]["code"],
        "from_the_future"
    );
}
