use std::ops::Range;

use super::simulation::Delivery::{Counted, Recorded};
use super::simulation::{MS, Simulation};
use crate::engine::focus::Demand;
use crate::model::Ending::{Exited, Finished};
use crate::model::HaltKind;

#[test]
fn an_episode_closes_10_ms_after_its_wake_up() {
    let jvm = Simulation::new(2);
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(50);
        jvm.wake(1, Recorded);
        pass(9);
        assert_eq!(jvm.endings(), []);
        pass(1);
        assert_eq!(jvm.endings(), [(Some(Finished), 50)]);
    });
}

#[test]
fn a_long_episode_is_sent_as_open_with_its_owner_and_again_when_it_ends() {
    let jvm = Simulation::new(2);
    jvm.world().monitor_owners.insert(101, 102);
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(900);
        jvm.wake(1, Recorded);
        pass(20);
    });
    assert_eq!(jvm.endings(), [(None, 250), (Some(Finished), 900)]);
    let [open, closed] = &jvm.episodes()[..] else {
        panic!()
    };
    assert_eq!(open.id, closed.id);
    assert_eq!(open.owner.as_ref().unwrap().thread.id, 102);
}

#[test]
fn collections_that_spoil_every_inspection_delay_an_open_episode_by_50_ms() {
    let jvm = Simulation::new(2);
    jvm.world().monitor_owners.insert(101, 102);
    jvm.world().is_collecting = true;
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(400);
    });
    assert_eq!(jvm.endings(), [(None, 300)]);
}

#[test]
fn a_call_that_computes_after_its_sleep_is_inspected_ever_more_rarely() {
    let jvm = Simulation::new(1);
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(2);
        jvm.wake(1, Recorded);
        jvm.world().in_operation.insert(1);
        pass(10_000);
        let before = jvm.world().inspections;
        pass(60_000);
        assert_eq!(jvm.world().inspections - before, 60);
        jvm.world().in_operation.clear();
        pass(1000);
    });
    assert_eq!(jvm.endings(), [(Some(Finished), 2)]);
}

#[test]
fn inspections_that_keep_failing_take_a_tenth_of_a_core_or_a_quarter_of_that_without_a_client() {
    // 50 s, and the burst of 200 ms.
    check_failing_inspections(Some(Demand::Episodes), 5000..5400);
    check_failing_inspections(None, 1250..1350);
}

fn check_failing_inspections(demand: Option<Demand>, expected_ms: Range<u64>) {
    let jvm = Simulation::new(8);
    let _client = demand.map(|demand| jvm.add_client(demand));
    jvm.world().is_collecting = true;
    jvm.watch(|pass| {
        jvm.world().read_cost_ns = 4 * MS;
        jvm.world().monitor_owners = (101..=108).map(|id| (id, 1)).collect();
        for _ in 0..250 {
            (1..=8).for_each(|tid| jvm.sleep(tid, Recorded));
            pass(200);
            (1..=8).for_each(|tid| jvm.wake(tid, Recorded));
        }
        let cpu_ms = jvm.world().cpu_ns / MS;
        assert!(expected_ms.contains(&cpu_ms), "{cpu_ms}");
    });
    assert_eq!(jvm.episodes().len(), 2000);
}

#[test]
fn frequent_holds_share_their_wake_ups_and_all_arrive_whole() {
    let jvm = Simulation::new(2);
    jvm.watch(|pass| {
        let pin_for_a_second = |pass: &mut dyn FnMut(u64)| {
            jvm.world().steps = 0;
            for _ in 0..250 {
                (1..=2).for_each(|tid| jvm.sleep(tid, Recorded));
                pass(4);
                (1..=2).for_each(|tid| jvm.wake(tid, Recorded));
            }
            jvm.world().steps
        };
        pin_for_a_second(pass);
        let steps = pin_for_a_second(pass);
        assert!((20..35).contains(&steps), "{steps}");
        assert_eq!(jvm.world().control.is_polled, 1);
        pass(600);
        assert_eq!(jvm.world().control.is_polled, 0);
    });
    assert_eq!(jvm.endings(), [(Some(Finished), 4); 1000]);
}

/// With 24 carriers a hold is long from 48 ms.
#[test]
fn a_long_hold_in_a_storm_is_read_as_soon_as_it_is_long_whenever_it_begins() {
    for start_ms in 300..400 {
        let jvm = Simulation::new(24);
        jvm.watch(|pass| {
            for millisecond in 0..500 {
                match millisecond - start_ms {
                    0 => jvm.sleep(1, Counted),
                    61 => jvm.wake(1, Counted),
                    _ => {}
                }
                jvm.sleep(2, Counted);
                pass(1);
                jvm.wake(2, Counted);
            }
        });
        assert_eq!(jvm.endings(), [(Some(Finished), 61)]);
        assert_eq!(jvm.episodes()[0].stack.gap, None, "from {start_ms} ms");
    }
}

#[test]
fn a_long_hold_that_could_never_be_read_is_still_an_episode() {
    let jvm = Simulation::new(2);
    jvm.world().is_collecting = true;
    jvm.watch(|pass| {
        jvm.sleep(1, Counted);
        pass(600);
        jvm.wake(1, Counted);
        pass(20);
    });
    assert_eq!(jvm.endings(), [(Some(Finished), 600)]);
    assert!(jvm.episodes()[0].stack.frames.is_empty());
}

#[test]
fn a_freeze_is_left_out_of_an_episode() {
    let jvm = Simulation::new(1);
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(1000);
        jvm.world().halt = Some(HaltKind::Frozen);
        pass(5000);
        jvm.world().halt = None;
        pass(1000);
        jvm.wake(1, Recorded);
        pass(20);
    });
    let (_, millis) = jvm.endings()[1];
    assert!((1980..=2000).contains(&millis), "{millis}");
}

#[test]
fn the_end_of_the_jvm_ends_its_episodes() {
    let jvm = Simulation::new(1);
    jvm.watch(|pass| {
        jvm.sleep(1, Recorded);
        pass(100);
        jvm.world().has_ended = true;
        pass(1000);
    });
    assert!(matches!(jvm.endings()[..], [(Some(Exited), _)]));
}
