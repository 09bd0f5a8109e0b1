use super::*;
use crate::model::{Episode, Event, Loss, LossStage, Recorded, Sampled, Verdict, samples};

/// Written from [`events`] by the first release that had this version. Never write it again.
const VERSION_1: &[u8] = include_bytes!("recording-v1.pinwatch");

fn events() -> Vec<Event> {
    let (pid, count) = (4711, 3);
    vec![
        Event::Attached(samples::jvm().into()),
        Event::Episode(samples::episode().into()),
        Event::Episode(samples::full_episode().into()),
        Event::Episode(samples::episode().into()),
        Event::Occupancy(samples::occupancy().into()),
        Event::Sampled(Sampled {
            pid,
            count,
            total_ns: 9,
        }),
        Event::Lost(Loss {
            pid: None,
            stage: LossStage::Client,
            count,
        }),
        Event::Deadlock(samples::deadlock().into()),
        Event::Detached { pid },
    ]
}

/// Each event gets a block.
fn write(events: &[Event]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut recorder = Recorder::start(&mut bytes).unwrap();
    for event in events {
        recorder.add(event).unwrap();
        recorder.add_census(samples::census());
        recorder.flush().unwrap();
    }
    recorder.finish().unwrap();
    bytes
}

/// The events, the verdict and thread count of each diagnosis, and whether the file is whole.
type Content = (Vec<Event>, Vec<(Verdict, u64)>, bool);

fn read(bytes: &[u8]) -> Result<Content, RecordingError> {
    let mut reader = RecordingReader::open(bytes)?;
    let (mut events, mut diagnoses) = (Vec::new(), Vec::new());
    while let Some(item) = reader.read()? {
        match item {
            Recorded::Event(event) => events.push(event),
            Recorded::Episode(mut episode, stack) => {
                episode.stack = (*stack).clone();
                events.push(Event::Episode(episode.into()));
            }
            Recorded::Diagnosis(it) => diagnoses.push((it.verdict, it.census.unwrap().total)),
        }
    }
    Ok((events, diagnoses, reader.is_whole()))
}

#[test]
fn every_version_comes_back_whole() {
    let mut content = (events(), vec![(Verdict::Deadlocked, 780)], true);
    assert_eq!(read(&write(&events())).unwrap(), content);

    // The release that wrote the sample knew neither an episode's endpoint nor C frames.
    let mut episode = samples::full_episode();
    episode.endpoint = None;
    episode.native_call.as_mut().unwrap().frames = Default::default();
    content.0[2] = Event::Episode(episode.into());
    assert_eq!(read(VERSION_1).unwrap(), content);
}

#[test]
fn a_cut_anywhere_leaves_what_came_before() {
    let bytes = write(&events());
    let mut counts = Vec::new();
    for length in MAGIC.len()..bytes.len() {
        let (found, _, is_whole) = read(&bytes[..length]).unwrap();
        assert!(!is_whole && events().starts_with(&found), "at {length}");
        counts.push(found.len());
    }
    counts.dedup();
    assert_eq!(counts, Vec::from_iter(0..=events().len()));
}

#[test]
fn a_changed_byte_anywhere_is_noticed_or_harmless() {
    let bytes = write(&events());
    let intact = read(&bytes).unwrap();
    for index in MAGIC.len()..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 1 << (index % 8);
        match read(&changed) {
            Err(RecordingError::Damaged(at)) => assert!(at <= index as u64),
            // The header of gzip has fields that nothing reads.
            other => assert_eq!(other.unwrap(), intact, "at {index}"),
        }
    }
}

#[test]
fn other_files_and_later_versions_are_told_apart() {
    for foreign in [&b""[..], b"PIN", b"{\"type\":\"attached\"}\n"] {
        assert!(matches!(read(foreign), Err(RecordingError::Foreign)));
    }
    let later = b"PINWATCH\x02\0\0\0\xfd\xff\xff\xff anything";
    assert!(matches!(read(later), Err(RecordingError::Newer(2))));
}

#[test]
fn episodes_keep_their_stacks_when_the_table_starts_afresh() {
    let episode = |line| {
        let stack = samples::stack(vec![samples::frame("a.B", "c", line); 40_000]);
        Event::Episode(
            Episode {
                stack,
                ..samples::episode()
            }
            .into(),
        )
    };
    let events = [1, 2, 1, 3, 4, 1].map(episode);
    assert!(read(&write(&events)).unwrap().0 == events);
}

#[test]
fn records_and_events_of_a_newer_pinwatch_are_skipped() {
    let whole = write(&events());
    let (header, rest) = whole.split_at(16);
    let mut bytes = header.to_vec();
    // An empty message in field 15 of a record, and then in field 15 of an event.
    blocks::write_block(&mut bytes, b"\x02\x7a\x00\x04\x0a\x02\x7a\x00").unwrap();
    bytes.extend(rest);
    assert_eq!(read(&bytes).unwrap(), read(&whole).unwrap());
}

#[test]
fn a_standing_bottleneck_is_written_every_five_seconds_and_a_new_one_at_once() {
    let window = |index: u64| {
        let mut stalls = samples::stalls();
        stalls.bottlenecks[0].waiting = index;
        if index >= 42 {
            stalls.bottlenecks[0].name = "another".into();
        }
        let mut window = samples::occupancy();
        window.start_monotonic_ns = index * 250 * samples::MILLISECOND;
        window.stalls = Some(stalls.into());
        Event::Occupancy(window.into())
    };
    let (events, ..) = read(&write(&Vec::from_iter((0..50).map(window)))).unwrap();
    let mut written = Vec::from_iter(events.iter().map(|event| match event {
        Event::Occupancy(window) => window.stalls.clone().unwrap(),
        _ => unreachable!(),
    }));
    written.dedup_by(|later, earlier| std::sync::Arc::ptr_eq(later, earlier));
    let waiting = written.iter().map(|stalls| stalls.bottlenecks[0].waiting);
    assert_eq!(Vec::from_iter(waiting), [0, 20, 40, 42]);
}

#[test]
fn the_decoded_size_counts_holders_frames_and_wall_time() {
    use crate::model::{Frame, WallTotal};
    use prost::Message;

    const COUNT: usize = 10_000;
    let size = |window: crate::model::Occupancy| {
        let event = Event::Occupancy(window.into());
        let event = crate::convert::WindowEncoder::default().encode_replayed(&event);
        let record = record::RecordingRecord {
            body: Some(record::RecordingBody::Event(event.into())),
            stack_index: 0,
        };
        decoded_size::decoded_bytes(&record.encode_to_vec()) as usize
    };
    let mut stalls = samples::stalls();
    let stack = samples::stack(vec![samples::frame("", "", 0); COUNT]);
    stalls.bottlenecks[0].holders[0].info.stack = Some(stack);
    let mut window = samples::occupancy();
    window.stalls = Some(stalls.into());
    assert!(size(window) > 2 * COUNT * size_of::<Frame>());

    let total = WallTotal {
        state: None,
        mounted: false,
        stack: samples::episode().stack,
        thread_ns: 0,
    };
    let mut window = samples::occupancy();
    window.wall = vec![total; COUNT];
    assert!(size(window) > 2 * COUNT * size_of::<WallTotal>());
}
