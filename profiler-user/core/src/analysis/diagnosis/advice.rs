//! Chooses the remedy for a site.

use std::collections::HashSet;

use super::libraries;
use crate::jdk::{is_map_computation, is_on_timer_queue};
use crate::model::{
    Cause, Frame, HeldSite, MonitorCode, MonitorPinning, PinningFrame, Remedy, without_address,
};

pub(super) fn remedy(site: &HeldSite, pinning: MonitorPinning) -> Remedy<'_> {
    match site.cause {
        Cause::MonitorHeld | Cause::MonitorEnter | Cause::ObjectWait => for_monitor(site, pinning),
        Cause::ClassInit => {
            initialised_class(site).map_or(Remedy::LinkClasses, Remedy::InitialiseClass)
        }
        Cause::CriticalSection if is_on_timer_queue(&site.stack) => Remedy::FewerTimedWaits,
        cause => Remedy::General(cause),
    }
}

fn for_monitor(site: &HeldSite, pinning: MonitorPinning) -> Remedy<'_> {
    let frames = &site.stack.frames;
    let obstacle = frames.iter().find(|frame| frame.obstacle.is_some());
    let pins_without_monitor = match pinning {
        MonitorPinning::BeforeJdk24 => site.fixed_by_jdk24 == Some(false),
        MonitorPinning::LegacyLocking => false,
        MonitorPinning::Never => true,
    };
    if obstacle.is_some() || pins_without_monitor {
        return Remedy::LeaveNativeCall(obstacle);
    }
    let guilty = site.cause.guilty_frame(&site.stack);
    let Some((guilty, callers)) = guilty.and_then(|index| frames[index..].split_first()) else {
        return Remedy::AvoidMonitor {
            code: MonitorCode::Application,
            outer: Vec::new(),
        };
    };
    let is_removed_too = |frame: &&Frame| {
        site.library_fix.is_some() && libraries::find(frame, Cause::MonitorHeld) == site.library_fix
    };
    let mut outer = outer_monitors(guilty, callers);
    outer.retain(|frame| !is_removed_too(frame));
    Remedy::AvoidMonitor {
        code: monitor_code(site, guilty, callers),
        outer,
    }
}

fn monitor_code<'a>(site: &'a HeldSite, frame: &'a Frame, callers: &'a [Frame]) -> MonitorCode<'a> {
    let outside_jdk = callers.iter().find(|frame| frame.is_outside_jdk());
    let caller = callers.iter().find(|frame| frame.is_app_frame());
    let callees = &site.stack.frames[..site.stack.frames.len() - callers.len() - 1];
    let callback = callees.iter().find(|frame| frame.is_app_frame());
    let is_library =
        frame.library.is_some() || site.library_fix.is_some() || site.stack.app_frame().is_some();
    if frame.app || !frame.jdk && !is_library {
        MonitorCode::Application
    } else if is_map_computation(frame) && site.cause != Cause::ObjectWait {
        let is_caffeine =
            outside_jdk.is_some_and(|it| it.class.starts_with("com.github.benmanes.caffeine."));
        MonitorCode::MapComputation { frame, is_caffeine }
    } else if frame.jdk {
        MonitorCode::Jdk {
            frame,
            caller: caller.or(outside_jdk),
        }
    } else if let Some(callback) = callback.filter(|_| site.library_fix.is_none()) {
        MonitorCode::Callback { frame, callback }
    } else {
        MonitorCode::Library { frame, caller }
    }
}

/// Each method once. The outermost come first, as they are the likeliest to be the application's.
fn outer_monitors<'a>(guilty: &Frame, callers: &'a [Frame]) -> Vec<&'a Frame> {
    let mut seen = HashSet::from([guilty.name()]);
    let is_new_holder = |frame: &&Frame| !frame.monitors.is_empty() && seen.insert(frame.name());
    callers.iter().rev().filter(is_new_holder).collect()
}

/// The class that the thread is initialising, or else the one that it waits for.
fn initialised_class(site: &HeldSite) -> Option<&str> {
    let mut frames = site.stack.frames.iter();
    let own = frames.find_map(|frame| match &frame.obstacle {
        Some(PinningFrame::ClassInit { class }) => Some(without_address(class)),
        _ => None,
    });
    // HotSpot locks a class through an `int[]`, which a recording of version 1 can name instead of the class.
    let awaited = site.waits_for.as_deref();
    own.or(awaited.filter(|class| !class.starts_with('[')))
}
