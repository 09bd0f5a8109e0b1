//! Turns walked frames into a stack, and marks those that pin the thread.

use std::sync::Arc;

use pinwatch_ebpf::memory::ReadMemory;

use super::frames::{Caller, DEPTH_LIMIT, JavaFrame, ObjectReference, StackWalk};
use super::known_stacks::StackKey;
use crate::hotspot::code::origin::ClassOrigin;
use crate::hotspot::jdk;
use crate::hotspot::vm::Vm;
use crate::model::{Frame, Monitor, PinningFrame, Stack, StackBudget, StackGap};

/// A stack of the greatest depth takes more only if its names average over 400 bytes a frame.
const STACK_BYTES: usize = 1 << 20;

impl Vm {
    /// `unmoved` says, after an object has been read, whether its copied address was still good.
    pub(crate) fn stack(
        &self,
        walk: &StackWalk,
        obstacles: &[(usize, PinningFrame)],
        unmoved: &dyn Fn() -> bool,
    ) -> Stack {
        let locked = walk
            .frames
            .iter()
            .take(DEPTH_LIMIT)
            .flat_map(|it| &it.locked);
        let monitors = locked.map(|object| Monitor {
            class: self.locked_class(*object, unmoved),
        });
        let key = StackKey::new(walk, monitors.collect(), obstacles);
        self.known_stacks
            .get_or_build(key, |key| Self::build_stack(walk, &key.monitors, obstacles))
    }

    fn build_stack(
        walk: &StackWalk,
        monitors: &[Monitor],
        obstacles: &[(usize, PinningFrame)],
    ) -> Stack {
        let mut monitors = monitors.iter().cloned();
        // A project's other modules come as jars, and have packages like those of its own classes.
        let origins = walk.frames.iter().map(|frame| &frame.method.origin);
        let mut projects = Vec::from_iter(origins.filter(|it| it.app).filter_map(|it| it.project));
        projects.sort_unstable();
        projects.dedup();
        let is_app = |origin: &ClassOrigin| {
            origin.app
                || origin
                    .project
                    .is_some_and(|it| projects.binary_search(&it).is_ok())
        };
        let frame = |frame: &JavaFrame| Frame {
            class: frame.method.class.clone(),
            method: frame.method.name.clone(),
            file: frame.method.file.clone(),
            line: frame.line,
            hidden: frame.method.hidden,
            jdk: frame.method.jdk,
            tier: frame.tier,
            inlined: frame.inlined,
            monitors: monitors.by_ref().take(frame.locked.len()).collect(),
            obstacle: None,
            app: is_app(&frame.method.origin),
            proxied: frame.method.origin.proxied.clone(),
            library: None,
        };
        let mut frames: Vec<Frame> = walk.frames.iter().take(DEPTH_LIMIT).map(frame).collect();
        for (index, obstacle) in obstacles {
            if let Some(frame) = frames.get_mut(*index) {
                frame.obstacle.get_or_insert_with(|| obstacle.clone());
            }
        }
        let site = frames.iter().position(Frame::is_outside_jdk);
        for (index, (frame, walked)) in frames.iter_mut().zip(&walk.frames).enumerate() {
            if !frame.app
                && (Some(index) == site || !frame.monitors.is_empty() || frame.obstacle.is_some())
            {
                frame.library.clone_from(&walked.method.origin.library);
            }
        }
        let is_cut = walk.frames.len() > DEPTH_LIMIT;
        let stack = Stack {
            frames: frames.into(),
            gap: is_cut.then_some(StackGap::DepthLimit).or(walk.gap),
        };
        StackBudget(STACK_BYTES).fit(&stack)
    }

    /// The frames that keep a virtual thread mounted, innermost first, each with its index.
    pub(crate) fn obstacles(&self, walk: &StackWalk) -> Vec<(usize, PinningFrame)> {
        let frames = &walk.frames;
        // The FFM API's own frames are hidden, so the mark goes on the frame that made the downcall.
        let visible_from =
            |start: usize| (start..frames.len()).find(|&index| !frames[index].method.hidden);
        let mut obstacles = Vec::new();
        if walk.in_downcall {
            obstacles.extend(visible_from(0).map(|index| (index, PinningFrame::NativeFrame)));
        }
        for (index, frame) in frames.iter().enumerate() {
            if frame.method.is_native && !(index == 0 && is_wait(frame)) {
                obstacles.push((index, PinningFrame::NativeFrame));
            }
            let method = &frame.method;
            match frame.caller {
                Caller::Java => {}
                Caller::Upcall => {
                    let index = visible_from(index + 1).unwrap_or(index);
                    obstacles.push((index, PinningFrame::NativeFrame));
                }
                Caller::CallStub if &*method.name == jdk::CLASS_INITIALIZER => {
                    let class = method.class.clone();
                    obstacles.push((index, PinningFrame::ClassInit { class }));
                }
                Caller::CallStub if &*method.name == jdk::LOAD_CLASS && self.is_loader(frame) => {
                    let class = self.responsible_loader(&frames[..=index]);
                    obstacles.push((index, PinningFrame::ClassLoad { class }));
                }
                // The native method that called it gets the mark.
                Caller::CallStub if frames.get(index + 1).is_some_and(|it| it.method.is_native) => {
                }
                // The VM calls Java for other ends too, such as linking a call site.
                Caller::CallStub => obstacles.push((index, PinningFrame::NativeFrame)),
            }
        }
        obstacles
    }

    fn is_loader(&self, frame: &JavaFrame) -> bool {
        self.classes
            .ancestor(frame.method.holder, &[jdk::CLASS_LOADER])
            .is_some()
    }

    /// The class loader to name for a pin. The VM enters through `ClassLoader.loadClass`, so this
    /// prefers a subclass that the call led to, and an application's over the JDK's.
    fn responsible_loader(&self, frames: &[JavaFrame]) -> Arc<str> {
        let loaders = frames.iter().rev().take_while(|it| self.is_loader(it));
        let methods = loaders.map(|frame| &frame.method);
        let best = methods.max_by_key(|method| (!method.jdk, &*method.class != jdk::CLASS_LOADER));
        best.map_or_else(|| jdk::CLASS_LOADER.into(), |method| method.class.clone())
    }

    fn locked_class(
        &self,
        object: ObjectReference,
        unmoved: &dyn Fn() -> bool,
    ) -> Option<Arc<str>> {
        let objects = self.objects(&self.memory);
        let class_at = |address: u64| {
            let candidates = objects.stack_objects(address).into_iter();
            let mut names = candidates.filter_map(|object| objects.class_name(object));
            let name = names.next()?;
            names.all(|other| other == name).then_some(name)
        };
        let name = match object {
            ObjectReference::Copied(address) => class_at(address).filter(|_| unmoved()),
            ObjectReference::Root(slot) => {
                objects.read_confirmed(|| class_at(self.memory.word(slot, 0)?))
            }
            ObjectReference::Unknown => None,
        };
        name.map(Arc::from)
    }
}

/// The native methods in which a thread parks or waits. They do not themselves pin it.
fn is_wait(frame: &JavaFrame) -> bool {
    frame.method.is(jdk::UNSAFE_PARK) || frame.method.is(jdk::OBJECT_WAIT)
}
