//! Stacks, as Java prints them, with the guilty frames marked.

use super::page::{TextPage, WIDTH};
use crate::export::selection::shown;
use crate::model::{NativeCall, Stack};
use crate::wording::phrases::{gap_reason, marks, native_frame, position};
use crate::wording::{full_place, short_class};

const KEPT_CALLERS: usize = 4;

pub(super) fn write(page: &mut TextPage, depth: usize, stack: &Stack) {
    for frame in shown(stack) {
        let marks = marks(frame);
        let line = format!("at {}{marks}", position(frame));
        page.frame(depth, &line, !marks.is_empty());
    }
    write_gap(page, depth, stack);
}

/// Like [`write`], but keeps only the JDK call that blocked, the first frames outside the JDK, the first
/// of the application's own, and those that are marked.
pub(super) fn write_trimmed(page: &mut TextPage, depth: usize, stack: &Stack) {
    let frames: Vec<_> = shown(stack).collect();
    let site = frames.iter().position(|frame| !frame.jdk);
    let indent = "    ".repeat(depth);
    let mut callers = 0;
    let mut app_frames = 0;
    let mut skipped = 0;
    for (index, frame) in frames.iter().enumerate() {
        let is_caller = !frame.jdk || site.is_none();
        callers += usize::from(is_caller);
        app_frames += usize::from(frame.app);
        let is_among_first =
            is_caller && callers <= KEPT_CALLERS || frame.app && app_frames <= KEPT_CALLERS;
        let marks = marks(frame);
        if marks.is_empty() && site != Some(index + 1) && !is_among_first {
            // Frames inside the JDK call that blocked are dropped without a count.
            skipped += usize::from(callers != 0);
            continue;
        }
        if skipped != 0 {
            page.line(depth, format!("... {} more", std::mem::take(&mut skipped)));
        }
        let fits = |text: &str| indent.len() + "at ".len() + text.len() <= WIDTH;
        let mut text = position(frame);
        if !fits(&text) {
            text.drain(..frame.class.len() - short_class(&frame.class).len());
        }
        if fits(&format!("{text}{marks}")) || marks.is_empty() {
            page.wrap(&format!("{indent}at "), text + &marks);
        } else {
            page.wrap(&format!("{indent}at "), text);
            page.wrap(&format!("{indent}   "), marks.trim_start());
        }
    }
    if callers > KEPT_CALLERS && skipped != 0 {
        page.line(depth, format!("... {skipped} more"));
    } else {
        write_gap(page, depth, stack);
    }
}

/// The C frames, which go above the Java ones.
pub(super) fn write_native(page: &mut TextPage, depth: usize, call: Option<&NativeCall>) {
    for frame in call.iter().flat_map(|call| &call.frames) {
        page.line(depth, format!("at {}", native_frame(frame)));
    }
}

fn write_gap(page: &mut TextPage, depth: usize, stack: &Stack) {
    if let Some(gap) = stack.gap {
        let state = if stack.frames.is_empty() {
            "no stack"
        } else {
            "stack incomplete"
        };
        page.line(depth, format!("... {state}: {}", gap_reason(gap)));
    }
}

/// The one frame that best stands for a stack.
pub(super) fn place(stack: &Stack) -> String {
    let frame = stack.site().or_else(|| shown(stack).next());
    frame.map_or_else(|| full_place(None).into(), position)
}
