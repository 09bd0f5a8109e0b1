//! Builds each distinct stack of a dump once.

use std::sync::Arc;

use foldhash::HashMap;
use pinwatch_ebpf::memory::ReadMemory;

use crate::hotspot::objects::Objects;
use crate::hotspot::stacks::frames::{DEPTH_LIMIT, JavaFrame, ObjectReference, StackWalk};
use crate::model::{Stack, StackBudget, StackGap};

/// Stacks are whole up to the first of these, abridged up to the second, and then missing.
const WHOLE_BYTES: usize = 12 << 20;
const ABRIDGED_BYTES: usize = 4 << 20;

/// A stack and its bytecode indexes.
type IndexedStack = (Stack, Arc<[u16]>);

pub struct SharedStacks {
    /// By whether the frames that pin are marked, the gap, and a few words for each frame.
    known: HashMap<(bool, Option<StackGap>, Vec<u64>), IndexedStack>,
    whole: StackBudget,
    abridged: StackBudget,
}

impl SharedStacks {
    pub fn new() -> Self {
        Self {
            known: HashMap::default(),
            whole: StackBudget(WHOLE_BYTES),
            abridged: StackBudget(ABRIDGED_BYTES),
        }
    }

    pub fn get(
        &mut self,
        objects: Objects<'_>,
        walk: &StackWalk,
        has_marks: bool,
        build: impl FnOnce() -> Stack,
    ) -> IndexedStack {
        let mut words = Vec::with_capacity(2 * walk.frames.len());
        for frame in walk.frames.iter().take(DEPTH_LIMIT + 1) {
            let details = [
                frame.bytecode_index,
                frame.locked.len() as u16,
                frame.tier as u16,
                u16::from(frame.inlined) | (frame.caller as u16) << 1,
            ];
            words.extend([frame.method.address, bytemuck::cast(details)]);
            words.extend(
                frame
                    .locked
                    .iter()
                    .map(|lock| class_of(objects, *lock).unwrap_or(0)),
            );
        }
        let key = (has_marks, walk.gap, words);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let mut stack = build();
        let key_bytes = size_of_val(&*key.2);
        if !(self.whole.take(key_bytes) && fits(&mut self.whole, &stack)) {
            stack = stack.abridged();
            if !(self.abridged.take(key_bytes) && fits(&mut self.abridged, &stack)) {
                return (Stack::missing(StackGap::DepthLimit), Arc::default());
            }
        }
        let indexes = bytecode_indexes(&stack, &walk.frames);
        self.known.entry(key).or_insert((stack, indexes)).clone()
    }
}

/// A budget takes nothing for a stack that it has no room for.
fn fits(budget: &mut StackBudget, stack: &Stack) -> bool {
    let before = budget.0;
    budget.fit(stack);
    budget.0 < before || stack.frames.is_empty()
}

fn class_of(objects: Objects<'_>, lock: ObjectReference) -> Option<u64> {
    let address = match lock {
        ObjectReference::Copied(address) => address,
        ObjectReference::Root(slot) => objects.memory.word(slot, 0)?,
        ObjectReference::Unknown => return None,
    };
    let mut classes = objects
        .stack_objects(address)
        .into_iter()
        .map(|object| objects.heap().class(object));
    classes.next()?
}

/// An abridged stack has only some of the walk's frames, in their order.
fn bytecode_indexes(stack: &Stack, walked: &[JavaFrame]) -> Arc<[u16]> {
    let mut walked = walked.iter();
    let indexes = stack.frames.iter().map(|frame| {
        let same =
            walked.find(|it| it.line == frame.line && it.method.is((&frame.class, &frame.method)));
        same.map_or(0, |same| same.bytecode_index)
    });
    indexes.collect()
}
