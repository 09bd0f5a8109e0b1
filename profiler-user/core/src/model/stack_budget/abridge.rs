//! Shortens the stacks that a budget has no room for.

use crate::model::{Frame, Stack, StackGap};

/// The limits of an abridged stack. A stack that is within both is left as it is.
pub const ABRIDGED_FRAMES: usize = 24;
const ABRIDGED_BYTES: usize = 64 << 10;
/// An abridged stack has all frames up to its site, if those are at most this many.
const INNER_FRAMES: usize = 16;
/// Holders of monitors and obstacles each get half of the frames that remain after the inner
/// ones, the first visible one and the site.
const BLAMED_FRAMES: usize = (ABRIDGED_FRAMES - INNER_FRAMES - 2) / 2;

/// The bytes that are left for whole stacks.
#[derive(Clone, Copy, Debug)]
pub struct StackBudget(pub usize);

impl StackBudget {
    /// The stack, whole if it fits.
    pub fn fit(&mut self, stack: &Stack) -> Stack {
        if self.take(stack.frames.bytes()) {
            stack.clone()
        } else {
            stack.abridged()
        }
    }

    /// Returns false, and takes nothing, if there is less.
    pub fn take(&mut self, bytes: usize) -> bool {
        let left = self.0.checked_sub(bytes);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

impl Stack {
    /// Keeps the site and the frames that are to blame, and so the same place in a diagnosis.
    pub fn abridged(&self) -> Self {
        if self.frames.len() <= ABRIDGED_FRAMES && self.frames.bytes() <= ABRIDGED_BYTES {
            return self.clone();
        }
        let first_visible = self.frames.iter().position(|frame| !frame.hidden);
        let site = self.frames.iter().position(Frame::is_outside_jdk);
        let app = self.frames.iter().position(Frame::is_app_frame);
        let inner = site.map_or(INNER_FRAMES, |site| (site + 1).min(INNER_FRAMES));
        let mut holders = 0;
        let mut obstacles = 0;
        let mut is_blamed = |frame: &Frame| {
            let is_holder = !frame.monitors.is_empty() && holders < BLAMED_FRAMES;
            let is_obstacle = frame.obstacle.is_some() && obstacles < BLAMED_FRAMES;
            holders += usize::from(is_holder);
            obstacles += usize::from(is_obstacle);
            is_holder || is_obstacle
        };
        let kept = self.frames.iter().enumerate().filter(|&(index, frame)| {
            index < inner || [first_visible, site, app].contains(&Some(index)) || is_blamed(frame)
        });
        let abridged = Self {
            frames: kept.map(|(_, frame)| frame.clone()).collect(),
            gap: Some(StackGap::DepthLimit),
        };
        if abridged.frames.bytes() <= ABRIDGED_BYTES {
            abridged
        } else {
            Self::missing(StackGap::DepthLimit)
        }
    }
}
