use super::*;
use crate::model::*;

const STEP_NS: u64 = 250_000_000;
const QUEUE: &str = "java.util.concurrent.LinkedBlockingQueue";
const CONDITION: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject";
const LOCK: &str = "java.util.concurrent.locks.ReentrantLock";

/// A waiting virtual thread. Each frame is `Class.method@bytecode index`, innermost first.
fn thread(id: u64, frames: &str) -> DumpedThread {
    let parse = |text: &str| {
        let (name, index) = text.split_once('@').unwrap_or((text, "0"));
        let (class, method) = name.rsplit_once('.').unwrap();
        let jdk = class.starts_with("java.");
        let frame = Frame {
            jdk,
            app: class.starts_with("shop."),
            ..samples::frame(class, method, 1)
        };
        (frame, index.parse::<u16>().unwrap())
    };
    let (frames, indexes): (Vec<_>, Vec<_>) = frames.split(' ').map(parse).unzip();
    DumpedThread {
        waiter: Waiter {
            info: ThreadInfo {
                trace: None,
                thread: JavaThread {
                    id,
                    name: Some(format!("jobs-thread-{id}")),
                    is_virtual: true,
                },
                state: Some(ThreadState::Waiting),
                mounted: Some(false),
                stack: Some(samples::stack(frames)),
            },
            resource: None,
            dependencies: Vec::new(),
            timed: false,
            progress: 0,
        },
        weight: 1,
        bytecode_indexes: indexes.into(),
        unvisited_frames: None,
        awaits_free_lock: false,
        executor: None,
    }
}

fn parked(id: u64, class: &str, address: u64, owner: Option<u64>, frames: &str) -> DumpedThread {
    let mut thread = thread(id, frames);
    let kind = if class == LOCK {
        ResourceKind::Synchronizer
    } else {
        ResourceKind::Blocker
    };
    thread.waiter.resource = Some(Resource {
        kind,
        class: Some(class.into()),
        address: Some(address),
    });
    thread
        .waiter
        .dependencies
        .extend(owner.map(Dependency::Owner));
    thread
}

fn behind_lock(id: u64, owner: u64) -> DumpedThread {
    parked(
        id,
        LOCK,
        0x100 + owner,
        Some(owner),
        &format!("{LOCK}.lock shop.Writer.write@3"),
    )
}

/// `callers` are the frames outside the JDK.
fn taking(id: u64, callers: &str) -> DumpedThread {
    parked(
        id,
        CONDITION,
        0x200,
        None,
        &format!("{QUEUE}.take {callers}"),
    )
}

fn dump(threads: impl IntoIterator<Item = DumpedThread>) -> ThreadDump {
    ThreadDump {
        threads: threads
            .into_iter()
            .map(|it| (it.waiter.info.thread.id, it))
            .collect(),
        heap_epoch: Some(1),
        ..ThreadDump::default()
    }
}

/// The result after `steps` dumps, 250 ms apart.
fn follow(steps: u64, dump_at: impl Fn(u64) -> ThreadDump) -> Stalls {
    let mut follower = CrowdFollower::default();
    (0..steps)
        .map(|step| follower.add(&dump_at(step), step * STEP_NS, &|_| None))
        .last()
        .unwrap()
}

fn only(stalls: &Stalls) -> &Bottleneck {
    assert_eq!(stalls.bottlenecks.len(), 1, "{stalls:#?}");
    &stalls.bottlenecks[0]
}

fn holders(bottleneck: &Bottleneck) -> Vec<(u64, u64)> {
    Vec::from_iter(
        bottleneck
            .holders
            .iter()
            .map(|it| (it.info.thread.id, it.count)),
    )
}

#[test]
fn a_convoy_has_its_rates_and_its_holder_and_takes_four_dumps_to_prove() {
    // 100 threads a second arrive, and 20 get through.
    let convoy = |step: u64| {
        let owner = 100 + 5 * step;
        let waiters = (owner + 1..=200 + 25 * step).map(|id| behind_lock(id, owner));
        let mut dump =
            dump(waiters.chain([thread(owner, "shop.Writer.flush shop.Writer.write@9")]));
        dump.heap_epoch = None;
        dump
    };
    let early = follow(3, convoy);
    assert!(early.is_undecided && early.bottlenecks.is_empty());
    let stalls = follow(4, convoy);
    let found = only(&stalls);
    assert_eq!(
        (found.kind, &*found.name),
        (BottleneckKind::Lock, "one ReentrantLock")
    );
    assert_eq!(
        (
            found.waiting,
            found.growth_per_second,
            found.passing_per_second
        ),
        (160, 80.0, 20.0)
    );
    assert_eq!(
        (found.wait_ns, holders(found)),
        (8_000_000_000, vec![(115, 1)])
    );
    assert_eq!(found.app_frame.as_deref(), Some("shop.Writer.write"));
}

#[test]
fn a_busy_lock_whose_threads_come_back_to_it_is_no_bottleneck_even_under_constant_gc() {
    for heap_epoch in [Some(1), None] {
        let stalls = follow(40, |step| {
            let mut dump = dump((2..50).map(|id| behind_lock(id, 1)));
            dump.threads
                .values_mut()
                .for_each(|it| it.waiter.progress = step);
            ThreadDump { heap_epoch, ..dump }
        });
        assert_eq!(
            stalls,
            Stalls {
                is_undecided: heap_epoch.is_none(),
                ..Stalls::default()
            }
        );
    }
}

#[test]
fn frames_that_no_collector_has_visited_show_that_threads_get_through_under_constant_gc() {
    let stalls = follow(40, |step| {
        let mut dump = dump((2..50).map(|id| behind_lock(id, 1)));
        for (id, thread) in &mut dump.threads {
            thread.waiter.progress = step;
            // A third have waited since before the last collection.
            thread.unvisited_frames = ((id + step) % 3 != 0).then_some(step);
        }
        dump.heap_epoch = None;
        dump
    });
    assert_eq!(stalls, Stalls::default());
}

#[test]
fn equal_stacks_prove_a_long_wait_for_a_monitor_only_while_it_has_one_owner() {
    let waiting = |owner_at: fn(u64) -> u64| {
        follow(8, |step| {
            let owner = owner_at(step);
            let mut dump = dump((10..50).map(|id| behind_lock(id, owner)));
            for resource in dump
                .threads
                .values_mut()
                .flat_map(|it| &mut it.waiter.resource)
            {
                resource.kind = ResourceKind::Monitor;
            }
            dump.threads
                .insert(owner, thread(owner, "shop.Writer.flush"));
            dump
        })
    };
    assert_eq!(only(&waiting(|_| 1)).waiting, 40);
    assert_eq!(
        waiting(|step| step % 2),
        Stalls {
            is_undecided: true,
            ..Stalls::default()
        }
    );
}

#[test]
fn the_holder_is_shown_where_it_usually_is_and_not_where_the_last_dump_caught_it() {
    let stalls = follow(6, |step| {
        let holder = thread(
            1,
            if step == 5 {
                "shop.Web.reply"
            } else {
                "shop.Writer.flush"
            },
        );
        dump((10..50).map(|id| behind_lock(id, 1)).chain([holder]))
    });
    let stack = only(&stalls).holders[0].info.stack.as_ref().unwrap();
    assert_eq!(stack.frames[0].name(), "shop.Writer.flush");
}

#[test]
fn one_pause_makes_no_bottleneck() {
    let mut follower = CrowdFollower::default();
    for (step, first) in (0..).zip([100, 200, 300, 300, 300, 400, 500]) {
        let dump = dump((first..first + 50).map(|id| behind_lock(id, 1)));
        assert_eq!(
            follower.add(&dump, step * STEP_NS, &|_| None).bottlenecks,
            []
        );
    }
}

#[test]
fn consumers_on_an_empty_queue_are_idle_even_while_some_are_busy() {
    let stalls = follow(40, |_| {
        let idle = (10..300).map(|id| taking(id, "shop.Consumer.run@4"));
        dump(idle.chain((1..10).map(|id| thread(id, "shop.Job.run shop.Consumer.run@12"))))
    });
    assert_eq!(stalls, Stalls::default());
}

#[test]
fn long_polls_that_ramp_up_are_growth_and_no_bottleneck() {
    let stalls = follow(10, |step| {
        dump((1..100 + 10 * step).map(|id| taking(id, "shop.Events.poll@4")))
    });
    assert_eq!(stalls.bottlenecks, []);
    let growth = &stalls.growth[0];
    assert_eq!(
        (
            growth.frame.as_deref(),
            growth.threads,
            growth.growth_per_second
        ),
        (Some("shop.Events.poll"), 189, 40.0)
    );
}

#[test]
fn threads_that_pass_through_the_same_helper_do_not_hide_growth() {
    let stalls = follow(10, |step| {
        let leaked = (0..100 + 10 * step).map(|id| {
            thread(
                2 * id + 10_000 * (id / 10),
                "shop.Clock.pause shop.Timer.watch",
            )
        });
        dump(leaked.chain(
            (0..50).map(|id| thread(2 * (id + 50 * step) + 1, "shop.Clock.pause shop.Web.serve")),
        ))
    });
    assert_eq!(
        Vec::from_iter(stalls.growth.iter().map(|growth| growth.threads)),
        [190]
    );
}

#[test]
fn sleepers_that_leave_as_fast_as_they_come_do_not_grow() {
    let stalls = follow(20, |step| {
        dump((50 * step..50 * step + 200).map(|id| thread(id, "shop.Backend.call")))
    });
    assert_eq!(stalls, Stalls::default());
}

#[test]
fn a_pool_that_no_table_knows_is_found_by_its_holders() {
    let stalls = follow(5, |step| {
        let waiters = (10..50 + 10 * step).map(|id| {
            taking(
                id,
                "shop.Clients.get@2 shop.Orders.charge@4 shop.Web.serve@7",
            )
        });
        let holders =
            (1..5).map(|id| thread(id, "shop.Bank.ask shop.Orders.charge@11 shop.Web.serve@7"));
        let finished = thread(6, "shop.Web.reply shop.Web.serve@20");
        dump(waiters.chain(holders).chain([finished]))
    });
    let found = only(&stalls);
    assert_eq!(
        (found.kind, &*found.name),
        (
            BottleneckKind::Pool,
            "an object from the pool in Clients.get"
        )
    );
    assert_eq!(
        (holders(found), found.holders_inferred),
        (vec![(1, 4)], true)
    );
}

#[test]
fn holders_that_wait_for_a_second_connection_are_not_counted_with_their_victims() {
    const BORROW: &str = "com.zaxxer.hikari.util.ConcurrentBag.borrow com.zaxxer.hikari.pool.HikariPool.getConnection@30 \
 com.zaxxer.hikari.pool.HikariPool.getConnection@5";
    let stalls = follow(5, |step| {
        let victims =
            (10..110 + 10 * step).map(|id| taking(id, &format!("{BORROW} shop.Orders.place@3")));
        dump(victims.chain((1..5).map(|id| {
            taking(
                id,
                &format!("{BORROW} shop.Orders.audit@3 shop.Orders.place@15"),
            )
        })))
    });
    let found = only(&stalls);
    assert_eq!(
        (&*found.name, found.waiting, holders(found)),
        ("a HikariCP connection", 140, vec![(1, 4)])
    );
    assert_eq!(found.app_frame.as_deref(), Some("shop.Orders.place"));
    // Half of the 3.5 s in which 140 threads arrive.
    assert_eq!(
        (found.passing_per_second, found.wait_ns),
        (0.0, 1_750_000_000)
    );
}

#[test]
fn futures_are_a_bottleneck_only_if_their_tasks_are_queued() {
    let joining = |executor| {
        follow(5, move |_| {
            let join = |id| DumpedThread {
                executor,
                ..parked(
                    id,
                    "Signaller",
                    id,
                    None,
                    "java.util.concurrent.CompletableFuture.join shop.Prices.fetch",
                )
            };
            let mut dump = dump(
                (10..90)
                    .map(join)
                    .chain((1..4).map(|id| thread(id, "shop.Prices.ask"))),
            );
            dump.executors.push(Executor {
                class: "Pool".into(),
                workers: vec![1, 2, 3],
            });
            dump
        })
    };
    assert_eq!(joining(None), Stalls::default());
    let stalls = joining(Some(0));
    assert_eq!(
        (&*only(&stalls).name, holders(only(&stalls))),
        ("a thread of jobs", vec![(1, 3)])
    );
}

#[test]
fn producers_on_a_full_queue_wait_behind_its_consumer_and_whatever_that_waits_for() {
    let stalls = follow(5, |_| {
        let put = |id| {
            parked(
                id,
                CONDITION,
                0x200,
                None,
                &format!("{QUEUE}.put org.log.Async.append shop.Web.serve"),
            )
        };
        let worker = parked(
            1,
            LOCK,
            0x100,
            Some(2),
            &format!("{LOCK}.lock org.log.Async$Worker.run"),
        );
        dump((10..90).map(put).chain([
            worker,
            thread(2, "shop.Banner.print"),
            thread(3, "shop.Web.serve"),
        ]))
    });
    let found = only(&stalls);
    assert_eq!(
        (found.kind, holders(found)),
        (BottleneckKind::Queue, vec![(1, 1), (2, 1)])
    );
    assert_eq!(found.holders[1].blocks, Some(1));
}

#[test]
fn a_cycle_is_a_suspected_deadlock_unless_one_of_its_waits_is_timed() {
    let cycle = |timed| {
        let mut dump = dump([
            behind_lock(1, 2),
            behind_lock(2, 1),
            behind_lock(3, 1),
            thread(4, "shop.Web.serve"),
        ]);
        dump.threads.get_mut(&2).unwrap().waiter.timed = timed;
        dump
    };
    assert_eq!(untimed_cycle_members(&cycle(false)), [1, 2]);
    assert_eq!(
        follow(4, |_| cycle(false)),
        Stalls {
            behind_cycles: 3,
            ..Stalls::default()
        }
    );
    assert_eq!(untimed_cycle_members(&cycle(true)), [0; 0]);
    let stalls = follow(4, |_| cycle(true));
    assert_eq!(
        (
            only(&stalls).kind,
            only(&stalls).waiting,
            stalls.behind_cycles
        ),
        (BottleneckKind::Cycle, 2, 0)
    );
}

#[test]
fn one_thread_that_stays_parked_on_a_free_lock_is_reported() {
    let stalls = follow(4, |_| {
        dump([DumpedThread {
            awaits_free_lock: true,
            ..parked(1, LOCK, 0x100, None, &format!("{LOCK}.lock shop.Cache.get"))
        }])
    });
    assert_eq!(only(&stalls).name, "one ReentrantLock, which nobody holds");
}

#[test]
fn a_sample_gives_the_size_and_rates_of_a_crowd_even_as_it_gets_sparser() {
    let stalls = follow(9, |step| {
        let weight = if step < 4 { 32 } else { 64 };
        let ids = (1000 * step..100_000 + 5000 * step).filter(|&id| is_in_sample(id, weight));
        dump(ids.map(|id| DumpedThread {
            weight,
            ..behind_lock(id, u64::MAX / 2)
        }))
    });
    let found = only(&stalls);
    let is_near = |value: f64, truth: f64| (value / truth - 1.0).abs() < 0.05;
    assert!(
        stalls.is_sampled && is_near(found.waiting as f64, 132_000.0),
        "{found:?}"
    );
    assert!(
        is_near(found.passing_per_second, 4000.0) && is_near(found.growth_per_second, 16_000.0),
        "{found:?}"
    );
}

#[test]
fn wall_time_counts_each_virtual_thread_by_its_weight() {
    let mut threads = [1, 2, 3, 4].map(|id| thread(id, "shop.Web.serve"));
    threads[1].weight = 8;
    threads[2].weight = 0;
    threads[3].waiter.info.mounted = None;
    let totals = wall_totals(&dump(threads), 10);
    assert_eq!(
        Vec::from_iter(totals.iter().map(|total| total.thread_ns)),
        [90]
    );
}
