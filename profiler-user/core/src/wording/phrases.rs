//! Parts of lines that several views share.

use super::harm::wait_time;
use super::names::{full_place, resource, short_frame, thread};
use super::numbers::{carriers, counted, duration, percent};
use crate::model::{
    CarrierState, Cause, Census, Dependency, Frame, HeldSite, Jvm, Link, NativeCall, NativeFrame,
    PinningFrame, Rate, Resource, ResourceKind, Side, SiteChange, StackGap, ThreadInfo,
    ThreadState, Tier,
};

/// Such as `pid 4711  Java 21.0.10  com.shop.Main`.
pub fn jvm(jvm: &Jvm) -> String {
    let mut text = format!("pid {}", jvm.pid);
    if let Some(version) = &jvm.java_version {
        text += &format!("  Java {version}");
    }
    text.extend(jvm.main.iter().map(|main| format!("  {main}")));
    text.extend(
        jvm.pod
            .iter()
            .map(|pod| format!("  pod {}", pod.full_name())),
    );
    text
}

/// Such as `host web-3  container 4f2a9c1e07b3`, with whichever are known.
pub fn location(jvm: &Jvm) -> Vec<String> {
    let host = jvm.host.iter().map(|host| format!("host {host}"));
    host.chain(container(jvm)).collect()
}

/// Such as `container app (4f2a9c1e07b3) of shop`. The id is cut as `docker ps` cuts it.
pub fn container(jvm: &Jvm) -> Option<String> {
    let id = jvm.container_id.as_ref()?;
    let Some(pod) = &jvm.pod else {
        return Some(format!("container {id:.12}"));
    };
    let mut text = format!("container {} ({id:.12})", pod.container);
    text.extend(pod.workload.iter().map(|name| format!(" of {name}")));
    Some(text)
}

/// What goes before a census's total.
pub fn at_least(census: &Census) -> &'static str {
    if census.at_least { "at least " } else { "" }
}

/// Such as `#21 "loader" (virtual, unmounted, waiting)`.
pub fn info(subject: &ThreadInfo) -> String {
    let name = thread(subject.thread.id, subject.thread.name.as_deref());
    let is_virtual = subject.thread.is_virtual;
    let mut facts = vec![if is_virtual { "virtual" } else { "platform" }];
    let mounting = |mounted| if mounted { "mounted" } else { "unmounted" };
    facts.extend(subject.mounted.map(mounting));
    facts.extend(subject.state.map(state));
    let trace = subject
        .trace
        .as_ref()
        .map(|it| format!("trace {}", it.trace_id));
    facts.extend(trace.as_deref());
    format!("{name} ({})", facts.join(", "))
}

pub fn state(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Running => "running",
        ThreadState::InNative => "in native code",
        ThreadState::Queued => "ready to run",
        ThreadState::Blocked => "blocked",
        ThreadState::Waiting => "waiting",
        ThreadState::TimedWaiting => "in a timed wait",
        ThreadState::Terminated => "terminated",
    }
}

/// What goes between a resource and its owner.
pub fn owned_by(resource: Option<&Resource>) -> &'static str {
    match resource.map(|resource| resource.kind) {
        Some(ResourceKind::ClassInit) => "run by",
        _ => "held by",
    }
}

/// One step of a wait chain.
pub fn link(link: &Link) -> String {
    let mut clauses = Vec::new();
    if let Some(wanted) = &link.resource {
        clauses.push(format!("waits for {}", resource(wanted)));
    }
    clauses.extend(link.dependency.map(|dependency| match dependency {
        Dependency::Owner(id) | Dependency::FirstWaiter(id) if link.resource.is_none() => {
            format!("waits for #{id}")
        }
        Dependency::Owner(id) => format!("{} #{id}", owned_by(link.resource.as_ref())),
        Dependency::FirstWaiter(id) => format!("behind #{id}"),
        Dependency::Poller => "needs the socket poller".into(),
        Dependency::Carrier => "needs a carrier".into(),
    }));
    format!("{} {}", info(&link.waiter), clauses.join(", "))
        .trim_end()
        .into()
}

/// Such as `monitor_held in com.shop.Db.query, under com.shop.Cache.get`.
pub fn site(cause: Cause, frame: &Option<String>, guilty_frame: &Option<String>) -> String {
    let mut text = cause_and_place(cause, frame.as_deref());
    let guilty = guilty_frame.iter().filter(|_| guilty_frame != frame);
    text.extend(guilty.map(|guilty| format!(", under {guilty}")));
    text
}

/// Such as `monitor_held in com.shop.Cache.get`.
pub fn cause_and_place(cause: Cause, frame: Option<&str>) -> String {
    match (cause, frame) {
        (Cause::Unknown, None) => {
            "holds that ended before their cause and stack could be read".into()
        }
        _ => format!("{} in {}", cause.name(), full_place(frame)),
    }
}

/// Such as `OrderDao.load 90%, CustomerDao.load 10%`. `None` unless there are several.
pub fn callers(site: &HeldSite) -> Option<String> {
    let shares = site.callers.iter().map(|caller| {
        format!(
            "{} {}",
            short_frame(&caller.frame),
            percent((caller.share * 1e6) as u64, 1_000_000)
        )
    });
    (site.callers.len() > 1).then(|| Vec::from_iter(shares).join(", "))
}

/// Such as `Java_com_shop_Codec_decode in /opt/shop/libcodec.so, 360 of 12000 calls blocked`.
pub fn native_call(call: &NativeCall) -> String {
    let mut text = native_function(&call.library, call.function.as_deref(), call.offset);
    if let (Some(blocked), Some(calls)) = (call.blocked_calls, call.calls) {
        text += &format!(", {blocked} of {calls} calls blocked");
    }
    text
}

pub fn native_frame(frame: &NativeFrame) -> String {
    native_function(&frame.library, frame.function.as_deref(), frame.offset)
}

fn native_function(library: &str, function: Option<&str>, offset: u64) -> String {
    match function {
        Some(function) => format!("{function} in {library}"),
        None => format!("{library}+{offset:#x}"),
    }
}

pub fn carrier_state(state: CarrierState) -> &'static str {
    match state {
        CarrierState::Idle => "idle",
        CarrierState::Running => "running",
        CarrierState::Scheduler => "scheduling",
        CarrierState::Held => "held",
        CarrierState::Safepoint => "GC and safepoints",
        CarrierState::CpuWait => "CPU wait",
    }
}

/// Such as `800.0 ms in 16 episodes, median 49.9 ms, p99 51.0 ms, max 51.0 ms`.
pub fn statistics(site: &HeldSite) -> String {
    let episodes = counted(site.count, "episode", "episodes");
    // An episode can begin before the observation.
    let part = if site.max_ns > Some(site.total_ns + site.total_ns / 10) {
        " while observed,"
    } else {
        ""
    };
    let mut text = format!("{}{part} in {episodes}", duration(site.total_ns));
    let figures = [
        ("median", site.median_ns),
        ("p99", site.p99_ns),
        ("max", site.max_ns),
    ];
    // The median and the percentile of one episode say nothing more than its length.
    for (name, value) in figures
        .into_iter()
        .skip(if site.count == 1 { 2 } else { 0 })
    {
        text.extend(value.map(|value| format!(", {name} {}", duration(value))));
    }
    if site.compensated_ns != 0 {
        let part = percent(site.compensated_ns, site.total_ns);
        text += &format!("; the JDK asked for a spare carrier for {part} of that time");
    }
    text
}

/// The site of a comparison, with the application's frame if that is another.
pub fn changed_site(change: &SiteChange) -> String {
    let mut text = site(change.cause, &change.frame, &change.guilty_frame);
    let caller = change
        .app_frame
        .iter()
        .filter(|_| change.app_frame != change.frame);
    text.extend(caller.map(|frame| format!(", called from {frame}")));
    text
}

/// One recording of a comparison.
pub fn side(side: &Side) -> String {
    let verdict = side.verdict.name();
    let observed = duration(side.observed_ns);
    let mut text = format!("{verdict} over {observed}; pins hold {}", rate(side.rate));
    if let Some(wait) = side.carrier_wait {
        text += &format!(
            "; the median wait for a carrier is {}",
            wait_time(wait.median_ns)
        );
    }
    if side.lost != 0 {
        let lost = counted(side.lost, "record was", "records were");
        text += &format!("; {lost} lost, so a site may be missing");
    }
    text
}

pub fn rate(rate: Rate) -> String {
    if rate == Rate::default() {
        return "nothing".into();
    }
    let held = carriers(rate.held_ns_per_second / 1e9);
    let episodes = rate.episodes_per_second;
    let decimals = if episodes < 10.0 { 2 } else { 0 };
    format!("{held}, in {episodes:.decimals$} episodes/s")
}

/// A frame as a Java stack trace has it.
pub fn position(frame: &Frame) -> String {
    let source = match (&frame.file, frame.line) {
        _ if frame.tier == Tier::Native => "Native Method".into(),
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.to_string(),
        (None, _) => "Unknown Source".into(),
    };
    format!("{}.{}({source})", frame.class, frame.method)
}

/// Why the frame keeps its thread mounted, to follow [`position`]. Empty if it does not.
pub fn marks(frame: &Frame) -> String {
    let obstacle = frame.obstacle.iter().map(|obstacle| match obstacle {
        PinningFrame::NativeFrame => "native frame".into(),
        PinningFrame::ClassInit { class } => format!("initialising {class}"),
        PinningFrame::ClassLoad { class } => format!("class loader {class}"),
    });
    let monitors = frame.monitors.iter().map(|monitor| match &monitor.class {
        Some(class) => format!("holds monitor {class}"),
        None => "holds a monitor".into(),
    });
    obstacle
        .chain(monitors)
        .map(|mark| format!("  <== {mark}"))
        .collect()
}

pub fn gap_reason(gap: StackGap) -> &'static str {
    match gap {
        StackGap::DepthLimit => "it is too deep to keep whole",
        StackGap::NotCaptured => "the hold was over before it could be read",
        StackGap::Moving => "it changed while it was read",
        StackGap::Undecodable => "a frame could not be decoded",
        StackGap::Unknown => "a newer pinwatch knows why",
    }
}
