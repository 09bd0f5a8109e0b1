use super::*;

fn stalled(stalls: Stalls) -> Window {
    window().with(|window| window.stalls = Some(stalls.into()))
}

fn bottlenecked() -> Window {
    stalled(samples::stalls())
}

fn finding<'a>(diagnosis: &'a Diagnosis, code: &str) -> &'a str {
    let found = diagnosis.findings.iter().find(|it| it.code == code);
    &found
        .unwrap_or_else(|| panic!("no {code} in {:?}", diagnosis.findings))
        .text
}

#[test]
fn a_bottleneck_is_named_with_its_holder_and_advice() {
    let diagnosis = bottlenecked().diagnosis();
    assert_eq!(diagnosis.verdict, Verdict::Bottlenecked);
    assert_eq!(
        codes(&diagnosis),
        [
            "bottlenecked",
            "bottleneck_holder",
            "bottleneck_advice",
            "thread_growth"
        ]
    );
    assert_eq!(
        diagnosis.summary,
        "366 threads wait for a HikariCP connection in Orders.audit; 50 more arrive each second and none gets through."
    );
    assert_eq!(
        finding(&diagnosis, "bottleneck_holder"),
        "The threads in Orders.audit probably wait behind 10 threads such as #31 \"request-5\", which reads from \
         192.0.2.7:5432, in Payments.charge."
    );
    assert!(
        finding(&diagnosis, "thread_growth")
            .contains("Watchdog.watch keep growing in number: 1,200 now, and 20 more")
    );
}

#[test]
fn a_bottleneck_counts_at_the_end_or_for_a_fifth_of_the_time() {
    let calm = |seconds| (0..seconds).map(|_| window());
    let at_end = diagnosis_of(calm(9).chain([bottlenecked()]));
    assert_eq!(at_end.verdict, Verdict::Bottlenecked);
    let then_calm = |seconds| diagnosis_of([bottlenecked()].into_iter().chain(calm(seconds)));
    assert_eq!(then_calm(4).verdict, Verdict::Bottlenecked);
    assert!(
        then_calm(4)
            .summary
            .starts_with("Earlier in the observation, 366 threads waited")
    );
    let brief = then_calm(5);
    assert_eq!(
        (brief.verdict, brief.bottlenecks.len()),
        (Verdict::Healthy, 1)
    );
    assert!(!brief.summary.contains("not queueing"), "{}", brief.summary);
    assert!(finding(&brief, "bottleneck").starts_with("Earlier"));
}

#[test]
fn a_bottleneck_in_a_jvm_that_is_short_of_cpu_is_called_a_symptom_and_gets_no_advice() {
    let window = bottlenecked().running(200).queue(9, 1000);
    let diagnosis = window.spent(1800, |time| &mut time.cpu_wait_ns).diagnosis();
    assert_eq!(diagnosis.verdict, Verdict::Saturated);
    let codes = codes(&diagnosis);
    assert!(
        codes.contains(&"bottleneck_is_symptom") && !codes.contains(&"bottleneck_advice"),
        "{codes:?}"
    );
}

#[test]
fn a_bottleneck_ranks_between_saturated_and_pinning_and_is_always_listed() {
    for (window, verdict) in [
        (
            bottlenecked().held(pins(2, 1000)).queue(9, 1000),
            Verdict::Starved,
        ),
        (
            bottlenecked().running(2000).queue(9, 1000),
            Verdict::Saturated,
        ),
        (bottlenecked().held(pins(1, 1000)), Verdict::Bottlenecked),
        (
            bottlenecked().with(|window| window.lost = 1),
            Verdict::Bottlenecked,
        ),
    ] {
        let diagnosis = window.diagnosis();
        assert_eq!(diagnosis.verdict, verdict);
        assert_eq!(diagnosis.bottlenecks, [samples::bottleneck()]);
        assert_eq!(
            codes(&diagnosis).contains(&"bottleneck"),
            verdict != Verdict::Bottlenecked
        );
    }
}

#[test]
fn a_halted_jvm_is_not_bottlenecked() {
    let halted = |duration_ns| {
        let halt = Halt {
            kind: HaltKind::Stopped,
            duration_ns,
            thread: None,
        };
        bottlenecked()
            .with(|window| window.halt = Some(halt))
            .diagnosis()
    };
    assert_eq!(codes(&halted(SECOND)), ["halted"]);
    assert_eq!(halted(SECOND / 5).verdict, Verdict::Unknown);
}

#[test]
fn a_crowd_that_is_yet_to_be_judged_is_not_healthy() {
    let undecided = || {
        stalled(Stalls {
            is_undecided: true,
            ..Stalls::default()
        })
    };
    assert_eq!(codes(&undecided().diagnosis()), ["crowd_undecided"]);
    assert_eq!(undecided().verdict(), Verdict::Unknown);
    assert_eq!(
        diagnosis_of([undecided(), window()]).verdict,
        Verdict::Healthy
    );
    let pinning = undecided().held(pins(1, 1000)).diagnosis();
    assert_eq!(pinning.verdict, Verdict::Pinning);
    assert!(!pinning.summary.contains("not queueing"));
}

#[test]
fn growth_and_sampling_are_only_notes() {
    let stalls = Stalls {
        bottlenecks: Vec::new(),
        is_sampled: true,
        ..samples::stalls()
    };
    assert_eq!(
        codes(&stalled(stalls).diagnosis()),
        ["carriers_available", "thread_growth", "threads_sampled"]
    );
}

#[test]
fn a_deadlock_says_how_many_carriers_and_threads_it_holds() {
    let summary = |stuck_carriers, behind_cycles| {
        let deadlock = Deadlock {
            stuck_carriers,
            ..samples::deadlock()
        };
        let tally = stalled(Stalls {
            behind_cycles,
            ..samples::stalls()
        })
        .tally();
        diagnose(&samples::jvm(), &tally, Some(&deadlock.into()), None).summary
    };
    assert_eq!(
        [summary(2, 40), summary(1, 0), summary(0, 1200)],
        [
            "Every carrier is stuck in a deadlock, so no virtual thread can run. 40 threads are in it or behind it.",
            "Threads are stuck for good in a deadlock in Loader.load, which holds 1 of 2 carriers. At least 2 threads are in it or behind it.",
            "Threads are stuck for good in a deadlock in Loader.load, which holds no carrier. 1,200 threads are in it or behind it.",
        ]
    );
    let without_pool = Deadlock {
        stuck_carriers: 0,
        carriers: 0,
        ..samples::deadlock()
    };
    assert!(!crate::analysis::stops_every_carrier(
        &without_pool,
        &Tally::default()
    ));
}

#[test]
fn no_newer_jdk_is_said_to_end_a_cycle() {
    let mut deadlock = Deadlock {
        kind: DeadlockKind::Cycle,
        ..samples::deadlock()
    };
    deadlock.links[0].waiter.stack = Some(pins(1, 1).site.stack.clone());
    let tally = window().held(pins(2, 1000)).tally();
    let diagnosis = diagnose(&samples::jvm(), &tally, Some(&deadlock.into()), None);
    assert_eq!(
        codes(&diagnosis),
        ["carriers_deadlocked", "deadlock", "deadlock_advice"]
    );
    assert_eq!(diagnosis.jdk24_fraction, Some(0.0));
    assert_eq!(
        diagnosis.sites[0].advice,
        finding(&diagnosis, "deadlock_advice")
    );
}

#[test]
fn without_probes_a_jvm_is_never_healthy_or_idle() {
    let jvm = Jvm {
        limitation: Some("No probe is loaded".into()),
        ..samples::jvm()
    };
    let judge = |window: Window| diagnose(&jvm, &window.tally(), None, None);
    let diagnosis = judge(
        window()
            .queue(9, 1000)
            .with(|window| window.missed_carriers = 2),
    );
    assert_eq!(codes(&diagnosis), ["carriers_unseen", "limitation"]);
    assert_eq!(
        (diagnosis.verdict, diagnosis.time.total_ns()),
        (Verdict::Unknown, 0)
    );
    assert_eq!(judge(bottlenecked()).verdict, Verdict::Bottlenecked);
    assert_eq!(judge(window().running(10)).verdict, Verdict::Healthy);
}

fn short_of_cpu(queued: u64) -> Window {
    let computing = window().on_cpu(CpuActivity::Computing, "scan", 800);
    computing
        .spent(1200, |time| &mut time.cpu_wait_ns)
        .queue(queued, 1000)
}

#[test]
fn an_endless_spin_keeps_the_headline_on_a_busy_host() {
    let spin = diagnosis_of([50, 100, 150].map(short_of_cpu));
    assert_eq!(
        codes(&spin),
        ["queue_behind_computing", "cpu_wait_time", "no_preemption"]
    );
    let progress = diagnosis_of([50, 40, 60].map(short_of_cpu));
    assert_eq!(codes(&progress), ["queue_behind_cpu_wait", "cpu_wait_time"]);
}

#[test]
fn throttling_is_told_from_busy_neighbours() {
    let note = |throttled_periods| {
        let throttling = Some(Throttling {
            periods: 100,
            throttled_periods,
        });
        let diagnosis = short_of_cpu(9)
            .with(|it| it.throttling = throttling)
            .diagnosis();
        finding(&diagnosis, "cpu_wait_time").to_owned()
    };
    assert!(note(80).contains("throttled by its CPU quota in 80% of periods"));
    assert!(note(1).contains("busy neighbours"));
}

#[test]
fn the_supplier_of_a_costly_thread_local_is_named() {
    let building = stack([
        frame("java.util.TreeMap", "put", 1),
        frame("com.shop.Tables", "add", 2),
        frame("com.shop.Codec", "build", 3),
        Frame {
            hidden: true,
            ..frame("com.shop.Codec$$Lambda", "get", 0)
        },
        frame(
            "java.lang.ThreadLocal$SuppliedThreadLocal",
            "initialValue",
            4,
        ),
        frame("java.lang.ThreadLocal", "setInitialValue", 5),
        frame("com.shop.Codec", "handle", 6),
    ]);
    let diagnosis = |milliseconds| {
        let window = window().on_cpu(CpuActivity::Computing, "a", milliseconds);
        let window = window.on_cpu(CpuActivity::Computing, "b", 2000 - milliseconds);
        window
            .with(|it| it.cpu_sites[0].stack = building.clone().into())
            .queue(9, 1000)
            .diagnosis()
    };
    assert!(finding(&diagnosis(1800), "thread_local").starts_with(
        "90% of the CPU time builds the initial value of a ThreadLocal, in Codec.build."
    ));
    assert!(!codes(&diagnosis(200)).contains(&"thread_local"));
}
