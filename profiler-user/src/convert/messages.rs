//! Structs that have the same fields as their messages.
//!
//! Each entry names every field of both sides, so a field that is added to only one of the model,
//! the `.proto` and this table does not compile.
//!
//! | Entry | Meaning |
//! |---|---|
//! | `pid` | The field has this name on both sides, and its type converts itself |
//! | `class as class_name` | The message has another name for it |
//! | `stack: required` | The functions of this module, below, convert it |
//! | `derived { queued: f }` | Only the message has it. `f` computes it, and decoding ignores it |
//! | `around(f, g)` | `f` adapts the whole value before encoding, and `g` undoes that after decoding |

use std::collections::BTreeMap;

use pinwatch_proto::v1 as wire;

use super::field::{self, FromWire, Malformed, ToWire};
use crate::model::*;

macro_rules! messages {
    ($(
        $type:ident <=> wire::$message:ident { $($field:ident $(as $name:ident)? $(: $codec:ident)?),+ $(,)? }
        $(derived { $($derived:ident: $compute:path),+ })?
        $(around($before:path, $after:path))?;
    )+) => {$(
        impl ToWire for $type {
            type Wire = wire::$message;

            fn to_wire(&self) -> Self::Wire {
                let value = self;
                $(let value = &*$before(value);)?
                let Self { $($field),+ } = value;
                $(let $field = $($codec::)?encode($field);)+
                wire::$message { $($($name:)? $field,)+ $($($derived: $compute(value),)+)? }
            }
        }

        impl FromWire for $type {
            fn from_wire(message: Self::Wire) -> Result<Self, Malformed> {
                let wire::$message { $($($name:)? $field,)+ $($($derived: _,)+)? } = message;
                Ok(Self { $($field: $($codec::)?decode($field, stringify!($field))?),+ })$(.map($after))?
            }
        }
    )+};
}

messages! {
    Jvm <=> wire::Jvm {
        pid, java_version, main, user, unit, container_id, start_time, refusal, limitation,
        legacy_locking, host, pod, is_filtered,
    };
    Pod <=> wire::Pod { namespace, name, container, workload };
    Trace <=> wire::Trace { trace_id, span_id };
    Loss <=> wire::Lost { pid, stage, count };
    Sampled <=> wire::Sampled { pid, count, total_ns };

    Episode <=> wire::Episode {
        id, pid, ending, cause, other_causes, start_time: required, start_monotonic_ns,
        clock_offset_ns, duration_ns, began_before_attach, fixed_by_jdk24, compensated,
        carrier: required, virtual_thread, stack: required, waits_for, owner, first_waiter,
        wait_chain, syscall, native_call, endpoint, trace,
    } derived { state: episode_state } around(Episode::on_jvm_clock, Episode::on_host_clock);
    Carrier <=> wire::Carrier { tid, name };
    VirtualThread <=> wire::VirtualThread { id, name };
    Syscall <=> wire::Syscall { number, name, futex, path, peer };
    Futex <=> wire::Futex { address, outcome: if_known, waker_tid, waker };
    NativeCall <=> wire::NativeCall {
        library, function, offset, start_monotonic_ns, calls, blocked_calls, frames,
    };
    NativeFrame <=> wire::NativeFrame { library, function, offset };

    Frame <=> wire::Frame {
        class as class_name, method, file, line, hidden, jdk, app, tier, inlined, monitors,
        obstacle: if_known, proxied, library,
    };
    Library <=> wire::Library { name, version };
    Monitor <=> wire::Monitor { class as class_name };

    JavaThread <=> wire::JavaThread { id, name, is_virtual };
    ThreadInfo <=> wire::Party { thread: required, state: if_known, mounted, stack, trace };
    Resource <=> wire::Resource { kind, class as class_name, address };
    Link <=> wire::Link {
        waiter: required, resource as waits_for, dependency as depends_on: if_known,
    };
    Deadlock <=> wire::Deadlock {
        id, pid, detected_time: required, ended, kind, summary, stuck_carriers, carriers, links,
    };

    CarrierOccupancy <=> wire::CarrierOccupancy { carrier: required, custom_scheduler, time: required };
    CarrierTime <=> wire::CarrierTime {
        idle_ns, running_ns, scheduler_ns, held_ns as held: by_cause, safepoint_ns, cpu_wait_ns,
    };
    Pool <=> wire::Pool { parallelism, size, maximum };
    Queue <=> wire::Queue { observed_ns, nonempty_ns, thread_ns: saturating, longest };
    CarrierWait <=> wire::CarrierWait { mean_ns, median_ns, p99_ns, max_ns, count, is_lower_bound };
    CallTarget <=> wire::CallTarget { duration_ns, endpoint, native_call };
    Halt <=> wire::Halt { kind, duration_ns, thread };

    Diagnosis <=> wire::Diagnosis {
        jvm: required, verdict, summary, notes, findings, duration_ns, pool, time: required,
        queue: required, jdk24_fraction, lost, uncaptured, halt, deadlock, sites, cpu_sites,
        bottlenecks, census as threads, carrier_wait,
    } derived { held_fraction: Diagnosis::held_fraction, queued: Diagnosis::queued };
    Finding <=> wire::Finding { code, text };
    HeldSite <=> wire::HeldSite {
        cause, frame, guilty_frame, count, total_ns, median_ns, p99_ns, max_ns, compensated_ns,
        extra_carriers, fixed_by_jdk24, waits_for, owner, advice, library_fix, stack: required,
        app_frame, callers, library, endpoint, native_call, forecast,
    };
    SiteCaller <=> wire::SiteCaller { frame, share };
    Forecast <=> wire::Forecast { freed_carriers, lock_remains_limit, jdk_upgrade, text };
    LibraryFix <=> wire::LibraryFix { library, version, source, loaded_version, is_migration };
    CpuSite <=> wire::CpuSite { activity, frame, cpu_ns, samples, stack: required };
    Census <=> wire::Census { pid, pod, total, at_least, examined, tracks_all, custom_scheduler, groups };
    ThreadGroup <=> wire::ThreadGroup {
        count, state: if_known, mounted, waits_for, stack: required, examples,
    };

    Stalls <=> wire::Stalls { bottlenecks, growth, behind_cycles, is_undecided, is_sampled };
    Bottleneck <=> wire::Bottleneck {
        kind, name, frame, app_frame, waiting, growth_per_second, passing_per_second, wait_ns,
        waits_for, endpoint, holders, holders_inferred, stack: required,
    };
    Holder <=> wire::Holder { info as party: required, count, blocks, waits_for, endpoint };
    Endpoint <=> wire::Endpoint { kind, name, descriptor };
    ThreadGrowth <=> wire::ThreadGrowth { frame, threads, growth_per_second, stack: required };
    Throttling <=> wire::Throttling { periods, throttled_periods };

    HistorySummary <=> wire::SummarizeHistoryResponse {
        incidents, diagnoses, deadlocks, jvms, lost, trimmed_until, truncated,
    };
    StoredIncident <=> wire::StoredIncident {
        jvm: required, verdict, summary, start_time: required, duration_ns, ending,
    };
    StoredDiagnosis <=> wire::StoredDiagnosis { time: required, diagnosis: required };
    JvmTotals <=> wire::JvmTotals {
        jvm: required, start_time: required, end_time: required, observed_ns, has_ended, gaps,
        lost, omitted_episodes, trimmed, time: required, sites, carrier_wait,
    };
}

fn episode_state(episode: &Episode) -> i32 {
    match episode.ending {
        Some(_) => wire::EpisodeState::Closed.into(),
        None => wire::EpisodeState::Open.into(),
    }
}

fn encode<T: ToWire>(value: &T) -> T::Wire {
    value.to_wire()
}

fn decode<T: FromWire>(wire: T::Wire, _name: &str) -> Result<T, Malformed> {
    T::from_wire(wire)
}

/// A nested message that must be there.
mod required {
    pub(super) use super::field::required as decode;
    use super::*;

    pub fn encode<T: ToWire>(value: &T) -> Option<T::Wire> {
        Some(value.to_wire())
    }
}

/// An optional field whose type has no `Unknown`. A value from a newer pinwatch reads as absent.
mod if_known {
    pub(super) use super::encode;
    use super::*;

    pub fn decode<T: FromWire>(wire: Option<T::Wire>, _: &str) -> Result<Option<T>, Malformed> {
        Ok(wire.and_then(|wire| T::from_wire(wire).ok()))
    }
}

/// To overflow `Queue::thread_ns`, 60 million threads would have to queue through the longest diagnosis.
mod saturating {
    use super::*;

    pub fn encode(value: &u128) -> u64 {
        u64::try_from(*value).unwrap_or(u64::MAX)
    }

    pub fn decode(wire: u64, _: &str) -> Result<u128, Malformed> {
        Ok(wire.into())
    }
}

/// A list on the wire, since the key of a protobuf map cannot be an enum.
mod by_cause {
    use super::*;

    pub fn encode(held: &BTreeMap<Cause, u64>) -> Vec<wire::HeldTime> {
        let entry = |(cause, &held_ns): (&Cause, _)| wire::HeldTime {
            cause: cause.to_wire(),
            held_ns,
        };
        held.iter().map(entry).collect()
    }

    pub fn decode(list: Vec<wire::HeldTime>, _: &str) -> Result<BTreeMap<Cause, u64>, Malformed> {
        let mut held = BTreeMap::<Cause, u64>::new();
        for wire::HeldTime { cause, held_ns } in list {
            // Several causes of a newer pinwatch all read as unknown, so their times add up.
            let sum = held.entry(Cause::from_wire(cause)?).or_default();
            *sum = sum.saturating_add(held_ns);
        }
        Ok(held)
    }
}
