//! Finds Java threads: by their stack, by the monitor that they own, and on the heap.

use crate::abi::ThreadIdentity;
use crate::copying::{CopySink, NAME_BYTES, PieceKind};
use crate::heap::Heap;
use crate::layout::{Layout, ThreadLayout};
use crate::memory::{ReadMemory, at};
use crate::offsets::continuation_entry;

// Values of `ObjectMonitor::_owner` (share/runtime/objectMonitor.hpp).
/// The owner locked the object before it had a monitor.
const ANONYMOUS_OWNER: u64 = 1;
/// The monitor is being discarded.
const DEFLATER_MARKER: u64 = 2;
/// `LockStack::CAPACITY` (share/runtime/lockStack.hpp).
pub const LOCK_STACK_CAPACITY: u32 = 8;
/// The one Java name that the probes compare. `pinwatch_jvm` tests that its own list agrees.
pub const CARRIER_CLASS: &[u8; 31] = b"jdk/internal/misc/CarrierThread";
/// How many entries of the thread list one search for a new thread reads.
const NEW_THREAD_LIMIT: u32 = 48;

/// A JVM's memory, with the layout by which to read it.
pub struct JvmView<'a, P> {
    pub memory: &'a P,
    pub layout: &'a Layout,
}

/// What a search of HotSpot's thread list compares.
#[repr(u64)]
#[derive(Clone, Copy)]
pub enum ThreadKey {
    /// The `JavaThread` itself, or an address on its stack.
    Address,
    /// The id of the Java thread that runs on it.
    OwnerId,
    /// An object on its lock stack.
    LockedObject,
}

impl<'a, P: ReadMemory> JvmView<'a, P> {
    #[inline(always)]
    pub fn heap(&self) -> Heap<'a, P> {
        Heap {
            memory: self.memory,
            layout: &self.layout.heap,
        }
    }

    /// The `JavaThread` that matches, among the newest [`ReadMemory::THREAD_LIMIT`].
    #[inline(always)]
    pub fn find_thread(&self, key: ThreadKey, value: u64) -> Option<u64> {
        let found = match key {
            ThreadKey::LockedObject => self.search_lock_stacks(value),
            _ => self.search(key, value),
        };
        Some(found).filter(|&java_thread| java_thread != 0)
    }

    /// The `JavaThread` of the OS thread that has this stack pointer and this id, or zero. It looks
    /// at the [`NEW_THREAD_LIMIT`] entries of the list that come before `end`.
    ///
    /// HotSpot frees the list whenever a thread starts or ends, which is just when this runs, so an
    /// entry can be any bytes (`ThreadsSMRSupport::add_thread` in threadSMR.cpp). Only a thread's own
    /// `JavaThread` has both its stack and its id.
    #[inline(never)]
    pub fn find_own_thread(&self, sp: u64, tid: u32, end: u32) -> u64 {
        let (memory, layout) = (self.memory, &self.layout.thread);
        let Some((threads, length)) = self.thread_list() else {
            return 0;
        };
        let mut slot = threads.wrapping_add(u64::from(length.min(end)) * 8);
        for _ in 0..NEW_THREAD_LIMIT {
            if slot == threads {
                break;
            }
            slot = slot.wrapping_sub(8);
            let java_thread = memory.word(slot, 0).unwrap_or(0);
            let os_thread = memory.word(java_thread, layout.os_thread).unwrap_or(0);
            if memory.int(os_thread, layout.os_thread_id) == Some(tid) {
                let has_stack = self.matches(java_thread, ThreadKey::Address, sp) == Some(true);
                return if has_stack { java_thread } else { 0 };
            }
        }
        0
    }

    /// The `JavaThread` that has `object` on its lock stack, or zero. One loop steps through both
    /// the threads and their locks: with nested loops, the verifier of Linux 6.1 runs out of room
    /// for the branches that it has yet to explore.
    #[inline(never)]
    fn search_lock_stacks(&self, object: u64) -> u64 {
        let (memory, layout) = (self.memory, &self.layout.thread);
        let Some((threads, length)) = self.thread_list() else {
            return 0;
        };
        let mut slot = threads.wrapping_add(u64::from(length) * 8);
        let (mut java_thread, mut unseen_bytes) = (0, 0);
        for _ in 0..P::THREAD_LIMIT {
            if unseen_bytes == 0 {
                if slot == threads {
                    break;
                }
                slot = slot.wrapping_sub(8);
                let Some(next) = memory.word(slot, 0) else {
                    break;
                };
                let Some(top) = memory.int(next, layout.lock_stack_top) else {
                    continue;
                };
                java_thread = next;
                unseen_bytes = top.wrapping_sub(layout.lock_stack_base);
            }
            if unseen_bytes.wrapping_sub(1) >= LOCK_STACK_CAPACITY * 8 {
                unseen_bytes = 0;
                continue;
            }
            unseen_bytes = unseen_bytes.wrapping_sub(8);
            let offset = layout.lock_stack_base.wrapping_add(unseen_bytes);
            let lock = memory.word(java_thread, offset);
            if lock.is_some_and(|lock| self.heap().same(lock, object)) {
                return java_thread;
            }
        }
        0
    }

    #[inline(never)]
    fn search(&self, key: ThreadKey, value: u64) -> u64 {
        let Some((threads, length)) = self.thread_list() else {
            return 0;
        };
        let mut slot = threads.wrapping_add(u64::from(length) * 8);
        for _ in 0..P::THREAD_LIMIT {
            if slot == threads {
                break;
            }
            slot = slot.wrapping_sub(8);
            let Some(java_thread) = self.memory.word(slot, 0) else {
                break;
            };
            if self.matches(java_thread, key, value) == Some(true) {
                return java_thread;
            }
        }
        0
    }

    /// The array of all `JavaThread*`, oldest first, and its length.
    #[inline(always)]
    pub fn thread_list(&self) -> Option<(u64, u32)> {
        let (memory, layout) = (self.memory, &self.layout.thread);
        let list = memory.word(layout.list, 0)?;
        Some((
            memory.word(list, layout.list_threads)?,
            memory.int(list, layout.list_length)?,
        ))
    }

    #[inline(always)]
    fn matches(&self, java_thread: u64, key: ThreadKey, value: u64) -> Option<bool> {
        let (memory, layout) = (self.memory, &self.layout.thread);
        Some(match key {
            ThreadKey::Address => {
                let depth = memory
                    .word(java_thread, layout.stack_base)?
                    .wrapping_sub(value);
                java_thread == value
                    || depth.wrapping_sub(1) < memory.word(java_thread, layout.stack_size)?
            }
            ThreadKey::OwnerId => memory.word(java_thread, layout.monitor_owner_id)? == value,
            // `search_lock_stacks` handles this key.
            ThreadKey::LockedObject => false,
        })
    }

    /// Like [`Self::find_thread`], for what [`Self::owner_key`] gave. Before JDK 24 most owners are a
    /// `JavaThread`, which shows without a search: it has the vtable of `any_java_thread`.
    #[inline(always)]
    pub fn find_owner(&self, key: ThreadKey, value: u64, any_java_thread: u64) -> Option<u64> {
        let is_java_thread = matches!(key, ThreadKey::Address)
            && self
                .memory
                .word(value, 0)
                .is_some_and(|vtable| self.memory.word(any_java_thread, 0) == Some(vtable));
        if is_java_thread {
            Some(value)
        } else {
            self.find_thread(key, value)
        }
    }

    /// How to find the owner of a monitor whose `_owner` is `owner` and whose object is `object`.
    #[inline(always)]
    pub fn owner_key(&self, monitor: u64, owner: u64, object: u64) -> Option<(ThreadKey, u64)> {
        let layout: &ThreadLayout = &self.layout.thread;
        Some(match owner {
            0 | DEFLATER_MARKER => return None,
            ANONYMOUS_OWNER => {
                let stack_lock = match layout.monitor_stack_locker {
                    0 => 0,
                    offset => self.memory.word(monitor, offset)?,
                };
                if stack_lock == 0 {
                    (ThreadKey::LockedObject, object)
                } else {
                    (ThreadKey::Address, stack_lock)
                }
            }
            _ if layout.monitor_owner_id == 0 => (ThreadKey::Address, owner),
            _ => (ThreadKey::OwnerId, owner),
        })
    }

    /// The `Thread` object whose code runs on `java_thread`: the virtual one if one is mounted.
    #[inline(always)]
    pub fn running_thread(&self, java_thread: u64) -> Option<u64> {
        Some(self.find_running_thread(java_thread)).filter(|&thread| thread != 0)
    }

    #[inline(never)]
    fn find_running_thread(&self, java_thread: u64) -> u64 {
        let layout = &self.layout.thread;
        let Some(current) = self
            .heap()
            .handle(java_thread, layout.current_thread_object)
        else {
            return 0;
        };
        match self.memory.word(java_thread, layout.continuation_entry) {
            None => 0,
            Some(entry) if entry == 0 || self.is_virtual(current) => current,
            Some(entry) => self.thread_of_continuation(entry).unwrap_or(current),
        }
    }

    /// Before JDK 24 a virtual thread acts as its carrier while it calls the scheduler. Its
    /// continuation's task still refers to it, from one of two fields.
    #[inline(always)]
    pub fn thread_of_continuation(&self, entry: u64) -> Option<u64> {
        let (heap, java) = (self.heap(), &self.layout.java);
        // ZGC does not colour references on a stack.
        let continuation = self.memory.word(entry, continuation_entry::CONT)?;
        let task = heap.field(continuation, java.continuation_target)?;
        for offset in [
            java.first_field,
            java.first_field.wrapping_add(heap.layout.reference_size),
        ] {
            let thread = heap.field(task, offset)?;
            if self.is_virtual(thread)
                && heap.same(
                    heap.field(thread, java.virtual_thread_continuation)?,
                    continuation,
                )
            {
                return Some(thread);
            }
        }
        None
    }

    #[inline(always)]
    pub fn is_virtual(&self, thread: u64) -> bool {
        self.heap().class(thread) == Some(self.layout.java.virtual_thread_class)
    }

    /// Whether what is mounted is a virtual thread. Other code can run continuations too.
    #[inline(always)]
    pub fn runs_virtual_thread(&self, java_thread: u64) -> bool {
        let current = self
            .heap()
            .handle(java_thread, self.layout.thread.current_thread_object);
        current.is_some_and(|thread| self.is_virtual(thread))
    }

    /// Whether the thread is a `CarrierThread`. Workers of other pools have the same OS name, so
    /// only the class tells. The class may be loaded after the attach, so this compares its name
    /// and not its address.
    #[inline(always)]
    pub fn is_carrier(&self, java_thread: u64) -> Option<bool> {
        let (memory, heap, java) = (self.memory, self.heap(), &self.layout.java);
        if self.layout.thread.is_minimal() {
            // Without the heap's layout, a thread is known as a carrier only once it has a
            // continuation mounted.
            let entry = memory.word(java_thread, self.layout.thread.continuation_entry)?;
            return (entry != 0).then_some(true);
        }
        let thread = heap.handle(java_thread, self.layout.thread.thread_object)?;
        let class = heap
            .class(thread)
            .filter(|&class| self.extends(class, java.thread_class))?;
        let symbol = memory.word(class, java.class_name)?;
        if memory.short(symbol, java.symbol_length)? != CARRIER_CLASS.len() as u16 {
            return Some(false);
        }
        let word = |start: usize| {
            CARRIER_CLASS[start..]
                .first_chunk()
                .copied()
                .map(u64::from_ne_bytes)
        };
        let has =
            |start: usize| memory.word(at(symbol, java.symbol_body), start as u32) == word(start);
        Some(has(0) && has(8) && has(16) && has(23))
    }

    /// Whether `class` is or extends `root`, which must extend `Object` directly.
    #[inline(always)]
    pub fn extends(&self, class: u64, root: u64) -> bool {
        self.memory.word(class, self.layout.java.class_root_super) == Some(root)
    }

    /// Fills in what can be read of a `Thread` object, and copies its name.
    #[inline(never)]
    pub fn identify<K: CopySink>(&self, thread: u64, sink: &mut K, identity: &mut ThreadIdentity) {
        *identity = ThreadIdentity::default();
        // Whatever fails stays unknown.
        let _ = self.try_identify(thread, sink, identity);
    }

    #[inline(always)]
    fn try_identify<K: CopySink>(
        &self,
        thread: u64,
        sink: &mut K,
        identity: &mut ThreadIdentity,
    ) -> Option<()> {
        let (memory, heap, java) = (self.memory, self.heap(), &self.layout.java);
        let class = heap
            .class(thread)
            .filter(|&class| self.extends(class, java.thread_class))?;
        identity.id = memory.word(thread, java.thread_id)?;
        identity.is_virtual = u16::from(class == java.virtual_thread_class);

        let name = heap.field(thread, java.thread_name)?;
        heap.class(name)
            .filter(|&class| class == java.string_class)?;
        let bytes = heap.field(name, java.string_value)?;
        identity.name_is_utf16 = u16::from(memory.byte(name, java.string_coder)?);
        identity.name_length = memory.int(bytes, heap.layout.array_length)?;
        let text = at(bytes, heap.layout.byte_array_data);
        let length = identity.name_length.min(NAME_BYTES);
        if length == 0 || sink.copy(PieceKind::Plain, text, u64::from(length)) {
            identity.name = text;
        }
        Some(())
    }
}
