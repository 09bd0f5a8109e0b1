//! Tells the pins that are faults at any length from those that every JVM has once.

use crate::jdk;
use crate::model::{Cause, Frame, PinningFrame, Stack, ThreadInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// The thread loads, links or initialises a class, or waits for another that does.
    ClassPreparation,
    /// I/O or a sleep under a monitor or a native frame. A test's mock makes it short, and production long.
    BlockingCall,
    Other,
}

impl SiteKind {
    pub fn of(cause: Cause, stack: &Stack, owner: Option<&ThreadInfo>) -> Self {
        let owners_stack = owner.and_then(|owner| owner.stack.as_ref());
        let is_blocking_call = || match cause {
            Cause::MonitorHeld | Cause::NativeFrame => {
                jdk::is_sleep(stack) || jdk::is_network_wait(stack)
            }
            // The native method that blocks is the innermost frame. A logging library writes under its own
            // monitor, and sleeps only now and then, which is no fault of the code under test.
            Cause::FileIo | Cause::JdkBlocking => {
                stack.frames.iter().skip(1).any(pins_in_application)
            }
            _ => false,
        };
        if matches!(cause, Cause::ClassInit | Cause::ClassLoad)
            || jdk::prepares_class(stack)
            || owners_stack.is_some_and(jdk::prepares_class)
        {
            Self::ClassPreparation
        } else if is_blocking_call() {
            Self::BlockingCall
        } else {
            Self::Other
        }
    }
}

fn pins_in_application(frame: &Frame) -> bool {
    frame.app && (!frame.monitors.is_empty() || frame.obstacle == Some(PinningFrame::NativeFrame))
}
