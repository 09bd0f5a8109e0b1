use super::simulation::Delivery::{Counted, Recorded};
use super::simulation::{MS, Simulation};
use crate::engine::focus::Demand;
use crate::model::{Event, QueueIndexes, Throttling};

fn lengths_ms(jvm: &Simulation) -> Vec<u64> {
    jvm.windows()
        .iter()
        .map(|window| window.duration_ns / MS)
        .collect()
}

#[test]
fn an_idle_jvm_wakes_the_watcher_twice_a_minute_and_its_queue_counts_as_observed() {
    let jvm = Simulation::new(4);
    jvm.watch(|pass| {
        pass(1000);
        jvm.world().steps = 0;
        pass(60_000);
        assert_eq!(jvm.world().steps, 2);
        assert_eq!(lengths_ms(&jvm), [1000, 30_000, 30_000]);
    });
    assert!(
        jvm.windows()
            .iter()
            .all(|window| window.queue.observed_ns == window.duration_ns)
    );
}

#[test]
fn carriers_with_time_to_spare_wake_the_watcher_once_a_window() {
    for (running_ms, steps) in [(100, 10), (900, 40)] {
        let jvm = Simulation::new(2);
        jvm.watch(|pass| {
            for second in 0..11 {
                if second == 1 {
                    jvm.world().steps = 0;
                }
                jvm.set_running(1, true);
                pass(running_ms);
                jvm.set_running(1, false);
                pass(1000 - running_ms);
            }
            assert_eq!(jvm.world().steps, steps);
        });
    }
}

/// A task is queued in each millisecond, and taken so many later. Returns the steps in 10 s, and the median wait.
fn follow_queue(indexes: fn(u64) -> QueueIndexes) -> (u32, u64) {
    let jvm = Simulation::new(2);
    jvm.world().queue_at = Some(indexes);
    jvm.world().queued = 1;
    jvm.watch(|pass| {
        pass(5000);
        jvm.world().steps = 0;
        pass(10_000);
    });
    let wait = jvm.windows()[12].carrier_waits.summary(1000 * MS).unwrap();
    (jvm.world().steps, wait.median_ns / MS)
}

fn waiting<const MILLIS: u32>(now_ms: u64) -> QueueIndexes {
    QueueIndexes {
        slot: 0,
        base: now_ms as u32 - MILLIS,
        top: now_ms as u32,
    }
}

#[test]
fn the_queue_is_read_often_only_while_waits_are_long_enough_to_measure_and_too_short_for_rare_readings()
 {
    let [brief, short, long] = [waiting::<1>, waiting::<20>, waiting::<800>].map(follow_queue);
    assert!(brief.0 <= 90 && brief.1 <= 1, "{brief:?}");
    assert!(
        (900..=1010).contains(&short.0) && (19..=21).contains(&short.1),
        "{short:?}"
    );
    assert!(long.0 <= 120 && (770..=830).contains(&long.1), "{long:?}");
}

#[test]
fn a_hold_ends_an_idle_window_and_the_windows_add_up_to_it() {
    let jvm = Simulation::new(2);
    jvm.watch(|pass| {
        pass(8000);
        jvm.sleep(1, Recorded);
        pass(1500);
        jvm.wake(1, Recorded);
        pass(500);
        assert_eq!(lengths_ms(&jvm), [1000, 7000, 1000, 1000]);
    });
    let held = jvm
        .windows()
        .into_iter()
        .map(|window| window.time(None).held_total_ns());
    assert_eq!(held.sum::<u64>(), 1500 * MS);
}

#[test]
fn windows_are_short_only_while_a_client_asks_for_that() {
    let jvm = Simulation::new(2);
    jvm.world().queued = 1;
    let client = jvm.add_client(Demand::ShortWindows);
    let _other = jvm.add_client(Demand::Episodes);
    jvm.watch(|pass| {
        pass(300);
        drop(client);
        pass(1000);
        assert_eq!(lengths_ms(&jvm), [100, 100, 100, 1000]);
    });
}

#[test]
fn cpu_samples_are_taken_only_while_work_queues_and_at_one_rate_for_all_cpus() {
    let jvm = Simulation::new(64);
    jvm.watch(|pass| {
        pass(300);
        assert_eq!(jvm.world().control.sample_spacing_ns, 0);
        jvm.world().queued = 5;
        pass(300);
        // The host has two CPUs.
        assert_eq!(jvm.world().control.sample_spacing_ns, 2 * 200 * MS);
    });
}

#[test]
fn the_queue_counts_as_unobserved_once_readings_have_failed_for_three_seconds() {
    let jvm = Simulation::new(2);
    jvm.world().queued = 5;
    jvm.watch(|pass| {
        pass(1000);
        jvm.world().is_collecting = true;
        pass(5000);
    });
    let observed: Vec<u64> = jvm
        .windows()
        .iter()
        .map(|window| window.queue.observed_ns / MS)
        .collect();
    assert_eq!(observed[..6], [1000, 1000, 1000, 1000, 0, 0]);
}

#[test]
fn holds_that_were_only_counted_are_reported_once_a_second_and_at_the_end() {
    let jvm = Simulation::new(2);
    let _client = jvm.add_client(Demand::ShortWindows);
    jvm.watch(|pass| {
        for _ in 0..1250 {
            jvm.sleep(1, Counted);
            pass(2);
            jvm.wake(1, Counted);
        }
    });
    let sampled = jvm.events(|event| match event {
        Event::Sampled(sampled) => Some(sampled.count),
        _ => None,
    });
    assert_eq!((sampled.len(), sampled.iter().sum()), (4, 1250));
}

#[test]
fn throttling_is_counted_for_each_window_while_work_queues() {
    let jvm = Simulation::new(2);
    jvm.world().queued = 5;
    jvm.watch(|pass| {
        for second in 1..=3 {
            jvm.world().throttling = Some(Throttling {
                periods: 10 * second,
                throttled_periods: 4 * second,
            });
            pass(1000);
        }
    });
    let throttled = jvm
        .windows()
        .into_iter()
        .map(|window| Some(window.throttling?.throttled_periods));
    assert_eq!(Vec::from_iter(throttled)[..3], [None, Some(4), Some(4)]);
}
