use super::*;
use Verdict::*;

#[test]
fn held_carriers_and_a_queue_are_starvation() {
    let diagnosis = window().held(pins(490, 4)).queue(62, 1000).diagnosis();
    assert_eq!(
        (
            diagnosis.verdict,
            diagnosis.held_fraction(),
            diagnosis.queued()
        ),
        (Starved, 0.98, Some(62))
    );
    assert_eq!(
        diagnosis.summary,
        "62 virtual threads queue because carriers are held 98% of the time in Cache.get."
    );
    assert_eq!(
        diagnosis.notes,
        ["JDK 24 or later would remove 100% of the held time."]
    );
}

#[test]
fn queueing_needs_a_lasting_queue_and_busy_carriers() {
    let verdict = |running, threads, milliseconds| {
        window()
            .running(running)
            .queue(threads, milliseconds)
            .verdict()
    };
    assert_eq!(verdict(2000, 9, 200), Saturated);
    assert_eq!(verdict(2000, 9, 199), Healthy);
    assert_eq!(verdict(2000, 1, 500), Saturated);
    assert_eq!(verdict(2000, 1, 499), Healthy);
    assert_eq!(verdict(1001, 9, 1000), Saturated);
    assert_eq!(verdict(1000, 9, 1000), Healthy);
}

#[test]
fn idle_time_is_judged_while_the_queue_is_not_empty() {
    let burst = window().held(pins(500, 4)).queue(30, 1000);
    assert_eq!(diagnosis_of([window(), burst, window()]).verdict, Starved);
}

#[test]
fn starvation_needs_a_quarter_of_the_busy_time() {
    let verdict = |held| {
        window()
            .held(pins(held, 1))
            .running(2000 - held)
            .queue(9, 1000)
            .verdict()
    };
    assert_eq!([500, 499].map(verdict), [Starved, Saturated]);
}

#[test]
fn a_compensated_hold_costs_nothing_until_the_pool_is_full() {
    let growing = window().held(compensated_waits(100)).running(2000);
    assert_eq!(growing.pool_size(102).queue(9, 1000).verdict(), Saturated);
    let full = window().held(compensated_waits(256)).pool_size(256);
    assert_eq!(full.queue(9, 1000).verdict(), Starved);
}

#[test]
fn spare_carriers_do_not_hide_starvation() {
    let starved = || window().held(pins(500, 4)).queue(9, 1000).pool_size(102);
    let idle_spares = starved().spent(100_000, |time| &mut time.idle_ns);
    assert_eq!(idle_spares.verdict(), Starved);
    assert_eq!(starved().held(compensated_waits(100)).verdict(), Starved);
}

#[test]
fn saturation_says_what_the_carriers_do() {
    use CpuActivity::*;
    let summary = |window: Window| {
        let diagnosis = window.queue(8, 1000).diagnosis();
        assert_eq!(diagnosis.verdict, Saturated);
        let reason = diagnosis
            .summary
            .strip_prefix("8 virtual threads queue because ");
        reason.unwrap().to_owned()
    };
    assert_eq!(
        summary(window().running(2000)),
        "carriers are busy computing."
    );
    assert_eq!(
        summary(window().on_cpu(Computing, "spin", 2000)),
        "carriers compute or spin in Pool.spin."
    );
    assert_eq!(
        summary(
            window()
                .on_cpu(Computing, "poll", 1400)
                .on_cpu(Yielding, "poll", 600)
        ),
        "carriers loop on Thread.yield in Pool.poll."
    );
    assert_eq!(
        summary(window().on_cpu(Native, "crunch", 2000)),
        "carriers run a native call that never sleeps, in Pool.crunch."
    );
    let methods = ["a", "b", "c", "d", "e"].into_iter();
    assert_eq!(
        summary(methods.fold(window(), |window, method| {
            window.on_cpu(Computing, method, 400)
        })),
        "carriers compute in many places, led by Pool.a."
    );
    assert_eq!(
        summary(
            window()
                .running(1400)
                .spent(600, |time| &mut time.safepoint_ns)
        ),
        "carriers are stopped for GC or other safepoints 30% of the time."
    );
    assert_eq!(
        summary(
            window()
                .on_cpu(Computing, "spin", 1000)
                .spent(1000, |time| &mut time.cpu_wait_ns)
        ),
        "the JVM is short of CPU: carriers spend 50% of their time waiting for a CPU, and otherwise \
         compute or spin in Pool.spin."
    );
}

#[test]
fn pinning_needs_a_percent_or_one_long_episode() {
    assert_eq!(window().held(pins(20, 1)).verdict(), Pinning);
    assert_eq!(window().held(pins(19, 1)).verdict(), Healthy);
    let rare = |milliseconds| diagnosis_of([window().held(pins(1, milliseconds)), window()]);
    assert_eq!(rare(19).verdict, Healthy);
    assert_eq!(
        rare(20).summary,
        "Carriers are held 0.5% of the time in Cache.get, for up to 20.0 ms, but work is not \
         queueing yet."
    );
}

#[test]
fn too_little_evidence_is_never_healthy() {
    assert_eq!(diagnosis_of([]).verdict, Unknown);
    assert_eq!(window().with(|window| window.lost = 1).verdict(), Unknown);
    let lasting = |milliseconds| {
        window()
            .with(|window| window.duration_ns = milliseconds * MILLISECOND)
            .verdict()
    };
    assert_eq!([199, 200].map(lasting), [Unknown, Healthy]);
    let observed = |milliseconds| {
        let busy = window().running(1000);
        busy.with(|window| window.queue.observed_ns = milliseconds * MILLISECOND)
            .verdict()
    };
    assert_eq!([499, 500].map(observed), [Unknown, Healthy]);
}

#[test]
fn an_unread_queue_does_not_matter_while_carriers_are_idle() {
    assert_eq!(
        window()
            .with(|window| window.queue = Queue::default())
            .verdict(),
        Healthy
    );
}

#[test]
fn a_loss_does_not_hide_a_finding() {
    let diagnosis = window()
        .held(pins(20, 4))
        .with(|window| window.lost = 3)
        .diagnosis();
    assert_eq!(diagnosis.verdict, Pinning);
    assert_eq!(
        diagnosis.notes[1],
        "3 records were lost, so the sites may be incomplete."
    );
}

#[test]
fn a_jvm_without_a_scheduler_is_healthy() {
    let diagnosis = window()
        .with(|window| {
            window.pool = None;
            window.queue = Queue::default();
        })
        .diagnosis();
    assert_eq!(
        (diagnosis.verdict, diagnosis.summary.as_str()),
        (Healthy, "This JVM has started no virtual thread.")
    );
}

#[test]
fn any_standing_deadlock_is_the_verdict() {
    let judge = |tally: &Tally, stuck_carriers, carriers, ended| {
        let deadlock = Deadlock {
            stuck_carriers,
            carriers,
            ended,
            summary: "They wait.".into(),
            ..samples::deadlock()
        };
        diagnose(&samples::jvm(), tally, Some(&deadlock.into()), None)
    };
    assert_eq!(judge(&Tally::default(), 2, 2, false).verdict, Deadlocked);
    let tally = window().held(pins(1, 1000)).tally();
    assert_eq!(judge(&tally, 2, 2, true).verdict, Pinning);
    assert_eq!(judge(&tally, 1, 1, false).verdict, Deadlocked);
    assert_eq!(judge(&tally, 0, 2, false).verdict, Deadlocked);
    assert_eq!(
        judge(&tally, 1, 2, false).notes[0],
        "They wait. Other carriers can still run."
    );
}

#[test]
fn a_hold_that_asked_for_a_spare_and_has_none_starves_the_queue() {
    assert_eq!(
        window().held(compensated_waits(2)).queue(9, 1000).verdict(),
        Starved
    );
}

#[test]
fn shares_leave_out_idle_spare_carriers() {
    let grown = |held| {
        window()
            .held(pins(held, 1))
            .spent(60_000 - held, |time| &mut time.idle_ns)
            .pool_size(60)
    };
    assert_eq!(
        [1980, 500].map(|held| grown(held).diagnosis().held_fraction()),
        [0.99, 0.25]
    );
}
