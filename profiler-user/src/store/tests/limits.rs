use std::time::Duration;

use redb::{ReadableDatabase, ReadableTableMetadata};

use super::*;
use crate::store::tables::{STACK_USES, STACKS, WATCHES};

/// How many stacks and watches a closed store has.
fn rows(directory: &Path) -> (u64, u64) {
    let database = file::builder().open_read_only(file::path(directory));
    let transaction = database.unwrap().begin_read().unwrap();
    let stacks = transaction.open_table(STACKS).unwrap().len().unwrap();
    assert_eq!(
        transaction.open_table(STACK_USES).unwrap().len().unwrap(),
        stacks
    );
    (
        stacks,
        transaction.open_table(WATCHES).unwrap().len().unwrap(),
    )
}

/// Stores about 100 kB, in episodes with stacks of their own.
fn bulk(run: &mut Run) {
    run.now_ns += SECOND;
    for _ in 0..20 {
        let mut episode = run.episode(MILLISECOND);
        let mut frames = episode.stack.frames.to_vec();
        frames[0].method = format!("{:05000}", episode.id).into();
        episode.stack.frames = frames.into();
        run.offer(Event::Episode(episode.into()));
    }
    run.commit();
}

#[test]
fn a_storm_keeps_the_longest_episodes_and_counts_the_rest() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    run.pass(samples::occupancy());
    for index in 0..5000 {
        run.pin(MILLISECOND + index * 37 % 5000);
    }
    run.commit();
    let kept = matching(
        &run.history_reader,
        &HistoryFilter::default(),
        EpisodeOrder::Longest,
    );
    let kept = kept.iter().map(|episode| episode.duration_ns - MILLISECOND);
    assert!(kept.eq((4500..5000).rev()));
    let totals = &summary(&run.history_reader).jvms[0];
    assert_eq!((totals.omitted_episodes, totals.lost), (4500, 0));
    assert_eq!(totals.sites[0].total_ns, 800 * MILLISECOND);
    run.stop();
    // The site's, which is the episodes' too, its owner's, and the one on a CPU.
    assert_eq!(rows(directory.path()), (3, 1));
}

#[test]
fn what_is_too_old_goes_with_its_stacks_unless_it_is_open() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    run.offer(Event::Attached(jvm(7).into()));
    run.offer(Event::Detached { pid: 7 });
    run.hold();
    bulk(&mut run);
    run.now_ns += 6 * 86_400 * SECOND;
    run.commit();
    assert_eq!(episodes(&run.history_reader).len(), 21);
    run.now_ns += 2 * 86_400 * SECOND;
    run.pass(idle());
    run.commit();
    let left = episodes(&run.history_reader);
    assert_eq!((left.len(), left[0].ending), (1, None));
    assert!(Duration::from_nanos(left[0].duration_ns) > Duration::from_hours(8 * 24));
    assert_eq!(summary(&run.history_reader).trimmed_until, None);
    run.stop();
    assert_eq!(rows(directory.path()), (1, 1));
}

#[test]
fn the_file_keeps_its_size_and_a_flood_of_episodes_spares_the_diagnosis() {
    let directory = TempDir::new().unwrap();
    let limited = |max_bytes| StoreOptions {
        max_bytes,
        ..options(directory.path())
    };
    let length = || file::length(&file::path(directory.path()));
    let mut run = Run::with(limited(12_000_000), now_ns() - 3600 * SECOND);
    (0..3).for_each(|_| _ = run.pass(starved()));
    for _ in 0..130 {
        bulk(&mut run);
        assert!(length() <= 12_000_000);
    }
    run.commit();
    let (kept, stored) = (episodes(&run.history_reader), summary(&run.history_reader));
    assert!((300..2600).contains(&kept.len()), "{}", kept.len());
    assert!(kept[0].stack.frames[0].method.ends_with("02600"));
    assert_eq!((stored.diagnoses.len(), stored.lost), (1, 0));
    assert!(stored.trimmed_until.is_some());
    assert!(
        matches!(replay(&run.history_reader)[0], Event::Lost(loss) if loss.stage == LossStage::Gap)
    );

    let run = Run::with(limited(StoreOptions::MIN_BYTES), run.stop());
    assert!(length() <= StoreOptions::MIN_BYTES);
    assert_eq!(episodes(&run.history_reader)[0], kept[0]);
}

#[test]
fn a_commit_that_can_never_fit_is_a_loss_and_blocks_nothing() {
    let directory = TempDir::new().unwrap();
    let options = StoreOptions {
        max_bytes: StoreOptions::MIN_BYTES,
        ..options(directory.path())
    };
    let mut run = Run::with(options, now_ns());
    let mut giant = run.episode(MILLISECOND);
    giant.carrier.name = Some("x".repeat(5_000_000));
    run.offer(Event::Episode(giant.into()));
    run.commit();
    run.commit();
    run.pin(MILLISECOND);
    run.commit();
    assert_eq!(
        (
            episodes(&run.history_reader).len(),
            summary(&run.history_reader).lost
        ),
        (1, 1)
    );
}

#[test]
fn an_idle_jvm_takes_a_window_an_hour_and_few_commits() {
    let mut intake = Intake::new("boot".into(), StoreOptions::MIN_BYTES, 0);
    intake.offer(&Event::Attached(jvm(PID).into()), 0);
    let (mut commits, mut stored) = (0, std::collections::BTreeMap::new());
    for now_ns in (0..2 * 3600).map(|second| second * SECOND) {
        let window = Occupancy {
            start_time: time(now_ns),
            start_monotonic_ns: now_ns,
            ..idle()
        };
        intake.offer(&Event::Occupancy(window.into()), now_ns + SECOND);
        let batch = intake.take(now_ns + SECOND, false);
        commits += u32::from(!batch.is_empty());
        stored.extend(batch.entries);
    }
    assert_eq!((commits, stored.len()), (1 + 240, 2));
    for entry in stored.into_values().flatten() {
        assert_eq!(entry.end_ns - entry.start_ns, 3600 * SECOND);
        let bytes = crate::store::record::encode(&entry.item, &mut Default::default());
        assert!(bytes.len() < 500, "{}", bytes.len());
    }
}

const NEIGHBOUR: u32 = 7;

/// A store of 4 MB, in which another JVM has 200 long episodes and their totals.
fn beside_a_neighbour(directory: &Path) -> Run {
    let options = StoreOptions {
        max_bytes: StoreOptions::MIN_BYTES,
        ..options(directory)
    };
    let mut run = Run::with(options, now_ns() - 6 * 86_400 * SECOND);
    run.offer(Event::Attached(jvm(NEIGHBOUR).into()));
    run.pass(Occupancy {
        pid: NEIGHBOUR,
        ..samples::occupancy()
    });
    for _ in 0..200 {
        let episode = Episode {
            pid: NEIGHBOUR,
            ..run.episode(260 * MILLISECOND)
        };
        run.offer(Event::Episode(episode.into()));
    }
    run.commit();
    run
}

#[track_caller]
fn assert_the_neighbour_is_whole(history_reader: &HistoryReader) {
    let filter = HistoryFilter {
        pids: vec![NEIGHBOUR],
        ..HistoryFilter::default()
    };
    assert_eq!(
        matching(history_reader, &filter, EpisodeOrder::Newest).len(),
        200
    );
    let totals = history_reader.summarize(&filter).unwrap().jvms.remove(0);
    assert_eq!(
        (totals.sites[0].total_ns, totals.trimmed),
        (800 * MILLISECOND, false)
    );
}

#[test]
fn a_jvm_whose_stacks_never_repeat_loses_them_and_nothing_else() {
    let directory = TempDir::new().unwrap();
    let mut run = beside_a_neighbour(directory.path());
    for round in 0..60 {
        run.pass(samples::window_of_stacks(300, round * 10..round * 10 + 10));
        // Its allowance is full again each time, so the store has to make room.
        run.now_ns += 3600 * SECOND;
        for path in 0..5 {
            let stack = samples::deep_stack(300, 10_000 + round * 5 + path);
            let episode = Episode {
                stack,
                ..run.episode(300 * MILLISECOND)
            };
            run.offer(Event::Episode(episode.into()));
        }
        run.commit();
    }
    assert_the_neighbour_is_whole(&run.history_reader);
    let stored = summary(&run.history_reader);
    assert!(stored.trimmed_until.is_some() && stored.lost == 0);
    let (totals, site) = (&stored.jvms[0], &stored.jvms[0].sites[0]);
    assert_eq!(
        (totals.observed_ns, totals.trimmed, site.total_ns),
        (60 * SECOND, false, 48 * SECOND)
    );
    assert_eq!(site.guilty_frame.as_deref(), Some("com.shop.Parser.parse"));
    assert_eq!(site.stack.frames.len(), 300);
}

#[test]
fn totals_that_had_to_go_are_marked_and_never_read_as_quiet() {
    let directory = TempDir::new().unwrap();
    let mut run = beside_a_neighbour(directory.path());
    let first_second = HistoryFilter {
        pids: vec![PID],
        until: Some(time(run.now_ns + SECOND)),
        ..HistoryFilter::default()
    };
    for _ in 0..100 {
        // Short stacks cannot be abridged, so only totals can give way.
        run.pass(samples::window_of_stacks(4, 0..800));
        run.commit();
    }
    assert_the_neighbour_is_whole(&run.history_reader);
    assert!(summary(&run.history_reader).jvms[0].trimmed);
    let totals = run
        .history_reader
        .summarize(&first_second)
        .unwrap()
        .jvms
        .remove(0);
    assert_eq!((totals.trimmed, totals.observed_ns), (true, 0));
}

#[test]
fn a_replay_comes_in_parts_of_bounded_size() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    for _ in 0..8 {
        for _ in 0..10 {
            let episode = Episode {
                stack: samples::deep_stack(1500, 0),
                ..run.episode(SECOND)
            };
            run.offer(Event::Episode(episode.into()));
        }
        run.commit();
    }
    let part = run
        .history_reader
        .replay(&HistoryFilter::default())
        .unwrap()
        .next_part()
        .unwrap();
    assert!(part.iter().map(ContainsStacks::bytes).sum::<usize>() < 3 << 20);
    let is_whole =
        |event: &&Event| matches!(event, Event::Episode(it) if it.stack.frames.len() == 1500);
    assert_eq!(
        replay(&run.history_reader).iter().filter(is_whole).count(),
        80
    );
}
