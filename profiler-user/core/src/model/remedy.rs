use super::{Cause, Frame};

/// What to do about a site. `wording` makes [`HeldSite::advice`](super::HeldSite::advice) of it.
#[derive(Clone, Debug)]
pub enum Remedy<'a> {
    /// The stack adds nothing to what the cause says.
    General(Cause),
    /// This class's static initialiser blocks.
    InitialiseClass(&'a str),
    /// The thread waits while another links a class, which is not known by name.
    LinkClasses,
    /// The thread contends for the JDK's queue of time-outs.
    FewerTimedWaits,
    /// A native frame pins the thread, so another kind of lock would not help. `None` if it was not seen.
    LeaveNativeCall(Option<&'a Frame>),
    /// The monitor is what pins.
    AvoidMonitor {
        code: MonitorCode<'a>,
        /// The callers that hold further monitors, the outermost first. Any one monitor pins.
        /// Those that the site's library fix removes are left out.
        outer: Vec<&'a Frame>,
    },
}

/// The code that takes a monitor.
#[derive(Clone, Copy, Debug)]
pub enum MonitorCode<'a> {
    /// The application's, or code outside the JDK of which nothing else is known.
    Application,
    /// A library's, so the change must be an upgrade or in `caller`.
    Library {
        frame: &'a Frame,
        caller: Option<&'a Frame>,
    },
    /// A library's, which runs the application's `callback` under the monitor.
    Callback {
        frame: &'a Frame,
        callback: &'a Frame,
    },
    /// A method of `ConcurrentHashMap` that calls the application's function under a bin's monitor.
    MapComputation { frame: &'a Frame, is_caffeine: bool },
    /// Other code of the JDK, so the change must be in `caller`.
    Jdk {
        frame: &'a Frame,
        caller: Option<&'a Frame>,
    },
}
