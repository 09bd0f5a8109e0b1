//! Decides whether a carrier's next sleep belongs to the same operation as its last.

use crate::jdk::{is_name_lookup, is_sleep, is_timer_thread};
use crate::model::{Blocking, Fingerprint, Frame, Hold, Wakeup};

/// Calls that move data, which the kernel counts as they complete.
const TRANSFERS: [&str; 10] = [
    "read",
    "write",
    "pread64",
    "pwrite64",
    "readv",
    "writev",
    "preadv",
    "pwritev",
    "sendfile",
    "copy_file_range",
];

/// Functions of the C library that make one system call of another name.
const SYSTEM_CALL_ALIASES: [&str; 9] = [
    "nanosleep",
    "open",
    "recv",
    "select",
    "send",
    "sleep",
    "syscall",
    "usleep",
    "waitpid",
];

/// `signalled` says that a signal ended the sleep of `last`.
pub fn continues(last: &Hold, signalled: bool, next: &Hold) -> bool {
    let (before, after) = (&last.operation, &next.operation);
    let thread_id = |hold: &Hold| hold.virtual_thread.as_ref().map(|thread| thread.id);
    if last.blocking != next.blocking
        || before.frame_address != after.frame_address
        || differ(thread_id(last), thread_id(next))
    {
        return false;
    }
    if before.identity.is_some() {
        return before.identity == after.identity;
    }
    // Sleeps in between were lost or only counted.
    if next.sequence.wrapping_sub(last.sequence) > 1 {
        return false;
    }
    // A call that began after the last sleep is a new one, and the same start is the same call.
    if let Some(start) = after.call_start_ns {
        return start <= last.monotonic_ns;
    }
    let same_callers = match (before.callers, after.callers) {
        (Some(before), Some(after)) => agree(before, after),
        _ => signalled || before.uninterruptible,
    };
    same_callers && (!makes_one_system_call(last) || stays_in_system_call(last, signalled, next))
}

/// Whether one `Thread.sleep` parks a second time. A pinned sleep uses the kernel's timer, so a wake-up
/// by the JDK's timer thread is a time-out left over from an earlier park, and `sleepNanos` parks again.
pub fn resumes_sleep(last: &Hold, wakeup: &Wakeup, next: &Hold) -> bool {
    let waker = wakeup.waker.as_ref().and_then(|it| it.name.as_deref());
    waker.is_some_and(is_timer_thread)
        && (is_sleep(&last.stack) && is_sleep(&next.stack))
        && (last.virtual_thread.is_some() && last.virtual_thread == next.virtual_thread)
        && last.operation.frame_address == next.operation.frame_address
        && last.operation.identity.map(|count| count.wrapping_add(1)) == next.operation.identity
}

fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}

fn agree(before: Fingerprint, after: Fingerprint) -> bool {
    let objects_stayed = before.heap_epoch.is_some() && before.heap_epoch == after.heap_epoch;
    before.without_references == after.without_references
        && (!objects_stayed || before.all == after.all)
}

/// Whether the end of the system call is the end of the operation. That holds for the JDK's native
/// methods other than name look-ups, and for the C library's wrappers of system calls. It tells apart
/// the calls of a loop that changes no variable, such as `while (in.read() >= 0)`.
fn makes_one_system_call(hold: &Hold) -> bool {
    let call = hold.native_call.as_ref();
    let function = call.and_then(|call| call.function.as_deref());
    let is_wrapper = |name| Some(name) == syscall_name(hold) || SYSTEM_CALL_ALIASES.contains(&name);
    let is_jdk_wrapper = |frame: &Frame| frame.jdk && !is_name_lookup(frame);
    let innermost = hold.stack.frames.first();
    function.is_some_and(is_wrapper)
        || hold.blocking == Blocking::NativeMethod && innermost.is_some_and(is_jdk_wrapper)
}

fn syscall_name(hold: &Hold) -> Option<&str> {
    hold.syscall.as_ref()?.name.as_deref()
}

fn stays_in_system_call(last: &Hold, signalled: bool, next: &Hold) -> bool {
    let (before, after) = (&last.operation, &next.operation);
    let name = syscall_name(last).unwrap_or_default();
    if signalled {
        // The JDK repeats a call that a signal has interrupted.
        true
    } else if differ(before.transfers, after.transfers) {
        false
    } else if TRANSFERS.contains(&name) && before.transfers.is_some() {
        true
    } else {
        // A write sleeps each time that it has filled a pipe. Other calls return once woken.
        before.uninterruptible || name.contains("write")
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::{frame, hold};
    use super::*;
    use crate::model::Syscall;

    fn native(class: &str, syscall: &str, variables: (u64, u64), heap_epoch: Option<u64>) -> Hold {
        let mut hold = hold(1, 100, Blocking::NativeMethod);
        hold.operation.identity = None;
        hold.operation.callers = Some(Fingerprint {
            all: variables.0,
            without_references: variables.1,
            heap_epoch,
        });
        hold.stack.frames = [frame(class, "call")].into();
        hold.syscall = Some(Syscall {
            number: 0,
            name: Some(syscall.into()),
            futex: None,
            path: None,
            peer: None,
        });
        hold
    }

    fn jni(variables: (u64, u64), heap_epoch: Option<u64>) -> Hold {
        native("shop.Native", "nanosleep", variables, heap_epoch)
    }

    #[test]
    fn a_loop_around_a_system_call_of_libc_is_one_call_for_each_sleep() {
        let goes_on = |function: &str| {
            let mut first = Hold {
                blocking: Blocking::Downcall,
                ..jni((1, 1), None)
            };
            first.native_call = Some(crate::model::NativeCall {
                library: "/lib/libc.so.6".into(),
                function: Some(function.into()),
                offset: 0,
                start_monotonic_ns: None,
                calls: None,
                blocked_calls: None,
                frames: Vec::new(),
            });
            continues(
                &first,
                false,
                &Hold {
                    sequence: 2,
                    ..first.clone()
                },
            )
        };
        assert_eq!(
            ["usleep", "nanosleep", "getaddrinfo"].map(goes_on),
            [false, false, true]
        );
    }

    #[test]
    fn hotspots_count_tells_a_second_sleep_of_one_entry_from_a_second_entry() {
        let first = hold(1, 0, Blocking::MonitorEnter);
        assert!(continues(
            &first,
            false,
            &Hold {
                sequence: 2,
                ..first.clone()
            }
        ));
        assert!(!continues(
            &first,
            false,
            &hold(2, 9, Blocking::MonitorEnter)
        ));
    }

    #[test]
    fn a_native_call_goes_on_until_its_callers_variables_change() {
        assert!(continues(
            &jni((1, 1), Some(5)),
            false,
            &jni((1, 1), Some(5))
        ));
        assert!(!continues(
            &jni((1, 1), Some(5)),
            false,
            &jni((2, 2), Some(5))
        ));
    }

    #[test]
    fn a_changed_reference_counts_only_if_no_collection_could_have_changed_it() {
        assert!(!continues(
            &jni((1, 1), Some(5)),
            false,
            &jni((2, 1), Some(5))
        ));
        assert!(continues(
            &jni((1, 1), Some(5)),
            false,
            &jni((2, 1), Some(6))
        ));
        assert!(continues(&jni((1, 1), None), false, &jni((2, 1), None)));
    }

    #[test]
    fn an_entry_probe_has_the_last_word() {
        let entered_at = |start, variables| {
            let mut next = jni(variables, Some(5));
            next.operation.call_start_ns = Some(start);
            continues(&jni((1, 1), Some(5)), false, &next)
        };
        assert!(!entered_at(150, (1, 1)));
        assert!(entered_at(90, (2, 2)));
    }

    #[test]
    fn the_jdks_calls_end_with_their_system_call() {
        let read = |transfers| {
            let mut hold = native("java.io.FileInputStream", "read", (1, 1), Some(5));
            hold.operation.transfers = Some(transfers);
            hold
        };
        assert!(continues(&read(3), false, &read(3)));
        assert!(!continues(&read(3), false, &read(4)));
        assert!(continues(&read(3), true, &read(4)));

        let select = native("sun.nio.ch.EPoll", "epoll_wait", (1, 1), Some(5));
        assert!(!continues(&select, false, &select));
        let lookup = native("java.net.Inet6AddressImpl", "poll", (1, 1), Some(5));
        assert!(continues(&lookup, false, &lookup));
    }
}
