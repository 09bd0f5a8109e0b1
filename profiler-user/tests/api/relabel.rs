//! A second `Attached` for one PID, from the hub through to a recording and its report.

use std::time::{Duration, SystemTime};

use pinwatch::api::Hub;
use pinwatch::export::Digester;
use pinwatch::model::*;
use pinwatch::recording::{Recorder, RecordingReader};

use crate::support::*;

/// A JVM, the same one relabelled, and another process with its PID.
fn descriptions() -> [Jvm; 3] {
    let started = |seconds| Jvm {
        start_time: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)),
        ..jvm(1)
    };
    let relabelled = Jvm {
        limitation: Some("A class is missing.".into()),
        ..started(1)
    };
    [started(1), relabelled, started(9)]
}

#[tokio::test]
async fn clients_get_a_relabel_and_hear_of_the_end_of_a_replaced_jvm() {
    let daemon = Daemon::start(Hub::default()).await;
    let [first, relabelled, other] = descriptions().map(|jvm| Event::Attached(jvm.into()));
    let standing = Event::Deadlock(deadlock(1, false).into());
    let mut early = daemon.watch(Filter::default()).await;
    daemon.publish([first.clone(), standing.clone(), relabelled.clone()]);
    let mut late = daemon.watch(Filter::default()).await;
    daemon.publish([other.clone()]);
    let mut last = daemon.watch(Filter::default()).await;
    daemon.stop().await;

    let detached = Event::Detached { pid: 1 };
    for (stream, expected) in [
        (
            &mut early,
            &[&first, &standing, &relabelled, &detached, &other][..],
        ),
        (&mut late, &[&relabelled, &standing, &detached, &other]),
        (&mut last, &[&other]),
    ] {
        assert_eq!(Vec::from_iter(&read_to_end(stream).await), expected);
    }
}

#[test]
fn a_recording_has_one_jvm_for_a_relabel_and_two_for_a_reused_pid() {
    let window = Occupancy {
        pid: 1,
        ..samples::occupancy()
    };
    let mut bytes = Vec::new();
    let mut recorder = Recorder::start(&mut bytes).unwrap();
    for jvm in descriptions() {
        recorder.add(&Event::Attached(jvm.into())).unwrap();
        recorder
            .add(&Event::Occupancy(window.clone().into()))
            .unwrap();
    }
    assert_eq!(recorder.finish().unwrap(), 2);

    // A report has the recorded diagnoses, or works them out if the file was cut short.
    let [_, relabelled, other] = descriptions();
    for is_whole in [true, false] {
        let (mut reader, mut digester) =
            (RecordingReader::open(&*bytes).unwrap(), Digester::default());
        while let Some(item) = reader.read().unwrap() {
            if is_whole || !matches!(item, Recorded::Diagnosis(_)) {
                digester.add(&item);
            }
        }
        let digest = digester.finish();
        let found = digest
            .diagnoses()
            .into_iter()
            .map(|it| (&it.jvm, it.duration_ns / window.duration_ns));
        assert_eq!(Vec::from_iter(found), [(&relabelled, 2), (&other, 1)]);
    }
}
