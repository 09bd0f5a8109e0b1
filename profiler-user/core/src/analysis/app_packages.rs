//! Lets the user say which code is the application's.

use std::sync::Arc;

use crate::model::{ContainsStacks, Event, Frame, Stack};

/// With no package, events stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppPackages(pub Vec<String>);

impl AppPackages {
    pub fn mark(&self, event: &mut Event) {
        if self.0.is_empty() {
            return;
        }
        event.update(&mut |stack| self.marked(stack));
        if let Event::Occupancy(window) = event
            && let Some(stalls) = &mut Arc::make_mut(window).stalls
        {
            for bottleneck in &mut Arc::make_mut(stalls).bottlenecks {
                bottleneck.app_frame = bottleneck.stack.app_frame().map(Frame::source_name);
            }
        }
    }

    pub fn marked(&self, stack: &Stack) -> Stack {
        let mark = |frame: &Frame| Frame {
            app: self.has(frame),
            ..frame.clone()
        };
        if self.0.is_empty()
            || stack
                .frames
                .iter()
                .all(|frame| frame.app == self.has(frame))
        {
            return stack.clone();
        }
        Stack {
            frames: stack.frames.iter().map(mark).collect(),
            gap: stack.gap,
        }
    }

    /// `com.shop` does not cover `com.shopify`.
    fn has(&self, frame: &Frame) -> bool {
        let mut rests = self
            .0
            .iter()
            .filter_map(|package| frame.source_class().strip_prefix(package.as_str()));
        !frame.jdk && rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '$']))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Episode, samples};

    #[test]
    fn only_the_given_packages_are_the_applications() {
        let stack = samples::stack([
            samples::app_frame("com.shopify.Client", "send", 1),
            samples::frame("com.shop.orders.Dao", "load", 2),
        ]);
        let mut event = Event::Episode(
            Episode {
                stack,
                ..samples::episode()
            }
            .into(),
        );
        AppPackages(vec!["com.shop".into()]).mark(&mut event);
        let Event::Episode(episode) = event else {
            panic!()
        };
        assert_eq!(
            Vec::from_iter(episode.stack.app_frames().map(Frame::name)),
            ["com.shop.orders.Dao.load"]
        );
    }
}
