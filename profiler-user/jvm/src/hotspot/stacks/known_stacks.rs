//! Recognises a walk that has been turned into a stack before. A service pins at the same few places,
//! and equal stacks that share their frames are also hashed and measured only once.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::HashMap;

use super::frames::StackWalk;
use crate::hotspot::code::methods::JavaMethod;
use crate::model::{ContainsStacks, Monitor, PinningFrame, Stack, StackGap, Tier};

/// Past this, all are forgotten.
const BYTES_LIMIT: usize = 2 << 20;

#[derive(Default)]
pub struct KnownStacks {
    stacks: RefCell<HashMap<StackKey, Stack>>,
    bytes: Cell<usize>,
}

/// All that a stack is made from.
#[derive(PartialEq, Eq, Hash)]
pub struct StackKey {
    /// Each with its line, its tier, whether it is inlined, and how many of `monitors` it holds.
    frames: Vec<(MethodIdentity, Option<u32>, Tier, bool, usize)>,
    pub monitors: Vec<Monitor>,
    obstacles: Vec<(usize, PinningFrame)>,
    gap: Option<StackGap>,
}

/// One decoding of a method. A method that has been redefined or unloaded is decoded anew, and so differs.
struct MethodIdentity(Rc<JavaMethod>);

impl PartialEq for MethodIdentity {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for MethodIdentity {}

impl Hash for MethodIdentity {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Rc::as_ptr(&self.0).hash(hasher);
    }
}

impl StackKey {
    /// `monitors` are those of all frames, in their order.
    pub fn new(
        walk: &StackWalk,
        monitors: Vec<Monitor>,
        obstacles: &[(usize, PinningFrame)],
    ) -> Self {
        let frames = walk.frames.iter().map(|frame| {
            let method = MethodIdentity(frame.method.clone());
            (
                method,
                frame.line,
                frame.tier,
                frame.inlined,
                frame.locked.len(),
            )
        });
        Self {
            frames: frames.collect(),
            monitors,
            obstacles: obstacles.to_vec(),
            gap: walk.gap,
        }
    }
}

impl KnownStacks {
    pub fn get_or_build(&self, key: StackKey, build: impl FnOnce(&StackKey) -> Stack) -> Stack {
        if let Some(stack) = self.stacks.borrow().get(&key) {
            return stack.clone();
        }
        let stack = build(&key);
        let bytes = stack.bytes() + size_of_val(&*key.frames) + size_of::<StackKey>();
        if self.bytes.get() + bytes > BYTES_LIMIT {
            self.clear();
        }
        self.bytes.update(|all| all + bytes);
        self.stacks.borrow_mut().insert(key, stack.clone());
        stack
    }

    /// Also lets go of the methods.
    pub fn clear(&self) {
        self.stacks.borrow_mut().clear();
        self.bytes.set(0);
    }
}
