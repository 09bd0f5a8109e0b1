//! Keeps each frame, stack and text once.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::analysis::StackTable;
use crate::export::selection::shown;
use crate::model::{Frame, Site, Stack, StackGap, Tier};

/// Past this many frames in all, a further stack keeps only the frame of its site.
const MAX_STACKED_FRAMES: usize = 2_000_000;
/// The size of the stacks whose ids are cached.
const MAX_CACHED_BYTES: usize = 32 << 20;

pub type StackId = u32;

pub struct Symbols {
    pub frames: IndexSet<Frame>,
    /// The frames that Java would show, innermost first.
    pub stacks: IndexSet<(Box<[u32]>, Option<StackGap>)>,
    /// The first is empty.
    pub texts: IndexSet<Box<str>, RandomState>,
    stacked_frames: usize,
    /// Looking up each frame again for each of a million episodes would take most of the time.
    by_stack: StackTable<StackId>,
    /// The first stack of a site stands for the later ones, which may differ in details.
    by_site: HashMap<u64, StackId>,
}

impl Default for Symbols {
    fn default() -> Self {
        Self {
            frames: IndexSet::new(),
            stacks: IndexSet::new(),
            texts: IndexSet::from_iter([Box::default()]),
            stacked_frames: 0,
            by_stack: StackTable::new(MAX_CACHED_BYTES),
            by_site: HashMap::new(),
        }
    }
}

impl Symbols {
    pub fn text(&mut self, text: Option<String>) -> u32 {
        text.map_or(0, |text| self.texts.insert_full(text.into()).0 as u32)
    }

    pub fn stack(&mut self, stack: &Stack) -> StackId {
        if let Some(id) = self.by_stack.get(stack) {
            return *id;
        }
        if self.by_stack.clear_if_full() {
            self.by_site.clear();
        }
        let id = self.add_stack(stack);
        self.by_stack.insert(stack, id);
        id
    }

    pub fn site_stack(&mut self, site: &Site) -> StackId {
        if let Some(id) = self.by_site.get(&site.id) {
            return *id;
        }
        let id = self.stack(&site.stack);
        self.by_site.insert(site.id, id);
        id
    }

    /// Wall time has many more stacks than holds do. It gets half of the limit, so that theirs stay whole.
    pub fn wall_stack(&mut self, stack: &Stack) -> StackId {
        if self.stacked_frames > MAX_STACKED_FRAMES / 2 && self.by_stack.get(stack).is_none() {
            return self.stack(&stack.abridged());
        }
        self.stack(stack)
    }

    /// Innermost first.
    pub fn frames_of(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        let frames = self.stacks[stack as usize].0.iter();
        frames.map(|index| &self.frames[*index as usize])
    }

    pub fn is_complete(&self, stack: StackId) -> bool {
        self.stacks[stack as usize].1.is_none()
    }

    /// As [`Stack::place`].
    pub fn place(&self, stack: StackId) -> Option<&Frame> {
        let mut visible = self.frames_of(stack).filter(|frame| !frame.hidden);
        visible.clone().find(|frame| !frame.jdk).or(visible.next())
    }

    fn add_stack(&mut self, stack: &Stack) -> StackId {
        let mut key: (Box<[u32]>, _) = (
            shown(stack).map(|frame| self.frame(frame)).collect(),
            stack.gap,
        );
        if self.stacked_frames > MAX_STACKED_FRAMES && !self.stacks.contains(&key) {
            let place = stack.place().map(|frame| self.frame(frame));
            key = (place.into_iter().collect(), Some(StackGap::DepthLimit));
        }
        let length = key.0.len();
        let (index, is_new) = self.stacks.insert_full(key);
        self.stacked_frames += if is_new { length } else { 0 };
        index as StackId
    }

    /// How a frame was compiled changes as the JVM warms up, and makes no new frame.
    fn frame(&mut self, frame: &Frame) -> u32 {
        let frame = Frame {
            tier: match frame.tier {
                Tier::Native => Tier::Native,
                _ => Tier::Interpreted,
            },
            inlined: false,
            ..frame.clone()
        };
        self.frames.insert_full(frame).0 as u32
    }
}
