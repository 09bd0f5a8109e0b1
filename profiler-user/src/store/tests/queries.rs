use std::time::Duration;

use super::*;
use crate::analysis::{Tally, diagnose};
use crate::store::StoreError;

#[test]
fn every_field_comes_back_in_the_order_of_a_live_stream() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let window = run.pass(samples::occupancy());
    let episode = Episode {
        start_time: time(run.now_ns - SECOND / 2),
        ..samples::full_episode()
    };
    let deadlock = Deadlock {
        detected_time: time(run.now_ns),
        ..samples::deadlock()
    };
    let loss = Loss {
        pid: Some(PID),
        stage: LossStage::Kernel,
        count: 3,
    };
    run.offer(Event::Episode(episode.clone().into()));
    run.offer(Event::Lost(loss));
    run.offer(Event::Deadlock(deadlock.clone().into()));
    run.offer(Event::Detached { pid: PID });
    run.commit();

    let events = replay(&run.history_reader);
    let id = episodes(&run.history_reader)[0].id;
    let deadlock = Deadlock {
        id: summary(&run.history_reader).deadlocks[0].id,
        ..deadlock
    };
    let expected = [
        Event::Attached(jvm(PID).into()),
        Event::Occupancy(window.into()),
        Event::Episode(Episode { id, ..episode }.into()),
        Event::Lost(loss),
        Event::Deadlock(deadlock.into()),
        Event::Detached { pid: PID },
    ];
    assert_eq!(events, expected);
}

#[test]
fn each_filter_selects_and_a_hold_counts_wherever_it_overlaps() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let start_ns = run.now_ns;
    run.offer(Event::Attached(jvm(7).into()));
    run.now_ns += 10 * SECOND;
    run.pin(SECOND);
    let open = run.hold();
    run.now_ns += 10 * SECOND;
    run.pin(15 * SECOND);
    let other = Episode {
        pid: 7,
        cause: Cause::FileIo,
        stack: samples::stack([samples::frame("com.shop.Log", "append", 3)]),
        ..run.episode(2 * MILLISECOND)
    };
    run.offer(Event::Episode(other.into()));
    run.commit();

    let found = |change: &dyn Fn(&mut HistoryFilter)| {
        let mut filter = HistoryFilter::default();
        change(&mut filter);
        let found = matching(&run.history_reader, &filter, EpisodeOrder::Newest);
        Vec::from_iter(
            found
                .iter()
                .map(|episode| episode.duration_ns / MILLISECOND),
        )
    };
    let at = |seconds| Some(time(start_ns + seconds * SECOND));
    assert_eq!(found(&|_| {}), [2, 250, 1000, 15_000]);
    assert_eq!(found(&|filter| filter.pids = vec![7]), [2]);
    assert_eq!(found(&|filter| filter.causes = vec![Cause::FileIo]), [2]);
    assert_eq!(found(&|filter| filter.frame = "Log.app".into()), [2]);
    assert_eq!(
        found(&|filter| filter.min_duration = Duration::from_secs(1)),
        [1000, 15_000]
    );
    assert_eq!(found(&|filter| filter.until = at(8)), [15_000]);
    assert_eq!(
        found(&|filter| (filter.since, filter.until) = (at(12), at(13))),
        [250, 15_000]
    );
    assert_eq!(
        found(&|filter| filter.since = at(900)),
        [open.duration_ns / MILLISECOND]
    );
}

#[test]
fn pages_neither_repeat_nor_skip_while_episodes_arrive_and_close() {
    for order in [EpisodeOrder::Newest, EpisodeOrder::Longest] {
        let directory = TempDir::new().unwrap();
        let mut run = Run::new(directory.path());
        let mut open = Vec::new();
        for index in 0..40 {
            run.now_ns += index % 2 * SECOND;
            run.pin((1 + index * 7 % 5 * 100) * MILLISECOND);
            open.extend((index % 10 == 0).then(|| run.hold()));
        }
        run.commit();
        let ids = |episodes: Vec<Episode>| episodes.into_iter().map(|episode| episode.id);
        let filter = HistoryFilter::default();
        let expected = Vec::from_iter(ids(matching(&run.history_reader, &filter, order)));
        assert_eq!(expected.len(), 44);

        let mut request = PageRequest {
            order,
            size: 3,
            token: String::new(),
        };
        let mut seen = Vec::new();
        loop {
            let page = run.history_reader.episodes(&filter, &request).unwrap();
            seen.extend(ids(page.episodes));
            request.token = page.next_token;
            if request.token.is_empty() {
                break;
            }
            run.now_ns = now_ns();
            run.pin(MILLISECOND);
            if let Some(mut episode) = open.pop() {
                episode.ending = Some(Ending::Finished);
                episode.duration_ns = run.now_ns - episode.start_monotonic_ns;
                run.offer(Event::Episode(episode.into()));
            }
            // The writer's clock stays behind, so that nothing expires.
            run.writer.step(0, true);
        }
        seen.retain(|id| expected.contains(id));
        assert_eq!(seen, expected, "{order:?}");
    }
}

#[test]
fn a_token_of_another_order_or_none_at_all_is_refused() {
    let directory = TempDir::new().unwrap();
    let run = Run::new(directory.path());
    for token in ["1.1.1.1", "0.1.1", "next"] {
        let request = PageRequest {
            token: token.into(),
            ..PageRequest::default()
        };
        let result = run
            .history_reader
            .episodes(&HistoryFilter::default(), &request);
        assert_eq!(result, Err(StoreError::BadToken));
    }
}

#[test]
fn merged_windows_have_the_sums_of_their_parts() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let mut tally = Tally::default();
    for second in 0..700 {
        let mut window = match second % 100 {
            0..23 => samples::occupancy(),
            _ => idle(),
        };
        if second % 3 == 1 {
            let site = Site::new(Cause::FileIo, None, None, samples::episode().stack);
            window
                .sites
                .iter_mut()
                .for_each(|total| total.site = site.clone().into());
        }
        tally.add(&run.pass(window));
        if second % 50 == 0 {
            run.commit();
        }
    }
    run.commit();
    let totals = &summary(&run.history_reader).jvms[0];
    assert_eq!(
        (totals.observed_ns, &totals.time),
        (700 * SECOND, &tally.time)
    );
    assert_eq!(totals.sites, diagnose(&jvm(PID), &tally, None, None).sites);
    assert_eq!(replay(&run.history_reader).len(), 1 + 7 * 6);
}

#[test]
fn a_verdict_is_stored_when_it_turns_and_then_seldom() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let start_ns = run.now_ns;
    let pass = |run: &mut Run, seconds, window: fn() -> Occupancy| {
        (0..seconds).for_each(|_| _ = run.pass(window()));
    };
    pass(&mut run, 10, idle);
    pass(&mut run, 10, starved);
    pass(&mut run, 10, idle);
    pass(&mut run, 670, starved);
    run.offer(Event::Deadlock(samples::deadlock().into()));
    pass(&mut run, 5, starved);
    run.commit();

    let diagnoses = summary(&run.history_reader).diagnoses;
    let found = diagnoses.iter().map(|stored| {
        let since = stored.time.duration_since(time(start_ns)).unwrap();
        (since.as_secs(), stored.diagnosis.verdict.name())
    });
    let expected = [
        (12, "starved"),
        (72, "starved"),
        (672, "starved"),
        (701, "deadlocked"),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    let first = &diagnoses[0].diagnosis;
    assert_eq!((first.held_fraction(), first.queued()), (0.8, Some(60)));
    assert_eq!(first.sites[0].stack, samples::episode().stack);
}

#[test]
fn a_stored_diagnosis_counts_the_windows_that_were_lost() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let window = Occupancy {
        lost: 0,
        ..starved()
    };
    run.pass(window.clone());
    run.offer(Event::Lost(Loss {
        pid: Some(PID),
        stage: LossStage::Client,
        count: 3,
    }));
    run.pass(window);
    run.commit();
    let summary = summary(&run.history_reader);
    assert_eq!(
        (summary.diagnoses[0].diagnosis.lost, summary.jvms[0].lost),
        (3, 3)
    );
}

#[test]
fn a_relabel_keeps_the_watch_and_another_process_starts_a_new_one() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    let relabelled = Jvm {
        limitation: Some("A class is missing.".into()),
        ..jvm(PID)
    };
    let other = Jvm {
        start_time: Some(time(run.now_ns)),
        ..jvm(PID)
    };
    run.pass(starved());
    run.hold();
    run.offer(Event::Attached(relabelled.clone().into()));
    run.pass(starved());
    run.commit();
    assert_eq!(
        summary(&run.history_reader).diagnoses[0].diagnosis.jvm,
        relabelled
    );
    assert_eq!(episodes(&run.history_reader)[0].ending, None);

    run.offer(Event::Attached(other.clone().into()));
    run.pass(starved());
    run.commit();
    let jvms = summary(&run.history_reader).jvms.into_iter();
    assert_eq!(
        Vec::from_iter(jvms.map(|it| (it.jvm, it.observed_ns / SECOND, it.has_ended))),
        [(relabelled.clone(), 2, true), (other.clone(), 1, false)]
    );
    let mut events = replay(&run.history_reader);
    events.retain(|event| matches!(event, Event::Attached(_) | Event::Detached { .. }));
    assert_eq!(
        events,
        [
            Event::Attached(relabelled.into()),
            Event::Detached { pid: PID },
            Event::Attached(other.into())
        ]
    );
}
