use std::sync::Arc;

use super::diagnose;
use crate::analysis::Tally;
use crate::model::samples::{self, MILLISECOND, frame, stack};
use crate::model::*;

mod advice;
mod blind_spots;
mod evidence;
mod findings;
mod forecast;
mod stalls;
mod verdicts;

const SECOND: u64 = 1000 * MILLISECOND;

/// One second of a pool of two, built up in milliseconds of carrier time. The rest is idle.
struct Window(Occupancy);

fn window() -> Window {
    Window(Occupancy {
        carriers: Vec::new(),
        queue: Queue {
            observed_ns: SECOND,
            ..Queue::default()
        },
        sites: Vec::new(),
        cpu_sites: Vec::new(),
        uncaptured: 0,
        lost: 0,
        ..samples::occupancy()
    })
}

impl Window {
    fn with(mut self, change: impl FnOnce(&mut Occupancy)) -> Self {
        change(&mut self.0);
        self
    }

    fn spent(self, milliseconds: u64, state: impl FnOnce(&mut CarrierTime) -> &mut u64) -> Self {
        let mut time = CarrierTime::default();
        *state(&mut time) = milliseconds * MILLISECOND;
        let carrier = Carrier { tid: 1, name: None };
        self.with(|window| {
            window.carriers.push(CarrierOccupancy {
                custom_scheduler: false,
                carrier,
                time,
            })
        })
    }

    fn running(self, milliseconds: u64) -> Self {
        self.spent(milliseconds, |time| &mut time.running_ns)
    }

    fn on_cpu(self, activity: CpuActivity, method: &str, milliseconds: u64) -> Self {
        let total = CpuTotal {
            activity,
            stack: stack([frame("com.shop.Pool", method, 9)]).into(),
            samples: 10,
            cpu_ns: milliseconds * MILLISECOND,
        };
        self.running(milliseconds)
            .with(|window| window.cpu_sites.push(total))
    }

    fn held(self, total: SiteTotal) -> Self {
        let cause = total.site.cause;
        self.spent(total.held_ns / MILLISECOND, |time| {
            time.held_ns.entry(cause).or_default()
        })
        .with(|window| window.sites.push(total))
    }

    fn queue(self, threads: u64, milliseconds: u64) -> Self {
        self.with(|window| {
            window.queue.nonempty_ns = milliseconds * MILLISECOND;
            window.queue.thread_ns = (threads * milliseconds * MILLISECOND).into();
            window.queue.longest = threads;
        })
    }

    fn pool_size(self, size: u32) -> Self {
        self.with(|window| window.pool.as_mut().unwrap().size = size)
    }

    fn diagnosis(self) -> Diagnosis {
        diagnosis_of([self])
    }

    fn verdict(self) -> Verdict {
        self.diagnosis().verdict
    }

    fn tally(&self) -> Tally {
        Tally::from_iter([&self.0])
    }
}

fn diagnosis_of(windows: impl IntoIterator<Item = Window>) -> Diagnosis {
    let mut tally = Tally::default();
    windows.into_iter().for_each(|window| tally.add(&window.0));
    diagnose(&samples::jvm(), &tally, None, None)
}

fn codes(diagnosis: &Diagnosis) -> Vec<&str> {
    diagnosis.findings.iter().map(|it| &*it.code).collect()
}

fn locking(class: &str, method: &str) -> Frame {
    Frame {
        monitors: vec![Monitor { class: None }],
        ..frame(class, method, 47)
    }
}

fn episodes(site: Site, count: u64, milliseconds: u64) -> SiteTotal {
    let duration_ns = milliseconds * MILLISECOND;
    SiteTotal {
        target: None,
        site: Arc::new(site),
        started: count,
        carried: 0,
        held_ns: count * duration_ns,
        compensated_ns: 0,
        extra_carriers: 0,
        durations: Durations::from_buckets([(duration_ns, count)], duration_ns),
        open_ns: Vec::new(),
        owner: None,
    }
}

fn site(cause: Cause, fixed_by_jdk24: bool, frames: impl Into<Vec<Frame>>) -> Site {
    Site::new(cause, Some(fixed_by_jdk24), None, stack(frames))
}

/// Sleeps inside the synchronized `Cache.get`.
fn pins(count: u64, milliseconds: u64) -> SiteTotal {
    let frames = [
        frame("java.lang.Thread", "sleep", 507),
        locking("com.shop.Cache", "get"),
    ];
    episodes(site(Cause::MonitorHeld, true, frames), count, milliseconds)
}

/// Carriers that spend the whole second in `Object.wait`, each with a spare.
fn compensated_waits(count: u64) -> SiteTotal {
    let frames = [locking("com.shop.Mailbox", "take")];
    SiteTotal {
        compensated_ns: count * SECOND,
        ..episodes(site(Cause::ObjectWait, true, frames), count, 1000)
    }
}
