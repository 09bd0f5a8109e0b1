//! Enums whose values have the same names on both sides.
//!
//! A newer pinwatch may have written a value that this one lacks. It reads as the variant after the
//! `|`, which is sent as the value after `as`. An enum without that clause refuses it.

use pinwatch_proto::v1 as wire;

use super::field::{FromWire, Malformed, ToWire};
use crate::model;

macro_rules! enums {
    ($($type:ident, $field:literal: $($variant:ident)+ $(| $unknown:ident as $sent:ident)?;)+) => {$(
        impl ToWire for model::$type {
            type Wire = i32;

            fn to_wire(&self) -> i32 {
                match self {
                    $(Self::$variant => wire::$type::$variant.into(),)+
                    $(Self::$unknown => wire::$type::$sent.into(),)?
                }
            }
        }

        impl FromWire for model::$type {
            #[allow(unreachable_patterns, reason = "most enums send `Unknown` as `Unspecified`")]
            fn from_wire(number: i32) -> Result<Self, Malformed> {
                match wire::$type::try_from(number) {
                    $(Ok(wire::$type::$variant) => Ok(Self::$variant),)+
                    Ok(wire::$type::Unspecified) | Err(_) $(| Ok(wire::$type::$sent))? => {
                        None$(.or(Some(Self::$unknown)))?.ok_or(Malformed($field))
                    }
                }
            }
        }
    )+};
}

enums! {
    Cause, "cause":
        MonitorHeld MonitorEnter ObjectWait NativeCall NativeFrame ClassInit ClassLoad
        CriticalSection FileIo JdkBlocking PageFault | Unknown as Unknown;
    BottleneckKind, "bottleneck kind":
        Lock ClassInit Pool Queue Executor Future Cycle FreeLock ChildProcess ShutdownHook | Unknown as Unspecified;
    UpgradeEffect, "upgrade effect": RemovesPin KeepsPin Worsens | Unknown as Unknown;
    EndpointKind, "endpoint kind": Socket Pipe File Process | Unknown as Unspecified;
    CpuActivity, "CPU activity": Computing Yielding Native | Unknown as Unspecified;
    DeadlockKind, "deadlock kind": Cycle ClassInit UnmountedOwner UnmountedWaiter StarvedPoller | Unknown as Unspecified;
    Ending, "ending": Finished Exited Lost | Unknown as Unspecified;
    EpisodeOrder, "order": Newest Longest;
    FutexOutcome, "futex outcome": Woken TimedOut Interrupted;
    HaltKind, "halt kind": Stopped Frozen Debugger SlowSafepoint | Unknown as Unspecified;
    IncidentEnding, "incident ending": Recovered Changed JvmEnded Lost | Unknown as Unknown;
    LossStage, "loss stage": Kernel Decoder Client Store Gap | Unknown as Unspecified;
    ResourceKind, "resource kind": Monitor Notification ClassInit Synchronizer Blocker Socket | Unknown as Unspecified;
    StackGap, "stack gap": DepthLimit NotCaptured Moving Undecodable | Unknown as Unspecified;
    ThreadState, "thread state": Running InNative Queued Blocked Waiting TimedWaiting Terminated;
    Tier, "tier": Interpreted C1 C2 Native | Unknown as Unspecified;
    Verdict, "verdict": Deadlocked Starved Saturated Bottlenecked Pinning Healthy | Unknown as Unknown;
}
