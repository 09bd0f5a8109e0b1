use std::io::{self, Write};

use textwrap::{Options, WordSplitter};

use crate::wording::escape;

/// The columns that `check` and `threads` fit into.
pub(super) const WIDTH: usize = 100;

/// One escaped line, without its line break.
#[derive(Default)]
pub struct TextLine {
    pub text: String,
    /// Whether it is a frame that keeps its thread mounted.
    pub is_guilty: bool,
}

/// Lines that are yet to be written. Each is escaped whole, so no caller can forget a name.
#[derive(Default)]
pub(super) struct TextPage {
    pub lines: Vec<TextLine>,
    /// Whether the last line, drained or not, has text on it.
    in_paragraph: bool,
}

impl TextPage {
    pub(super) fn line(&mut self, depth: usize, line: impl AsRef<str>) {
        self.frame(depth, line.as_ref(), false);
    }

    pub(super) fn frame(&mut self, depth: usize, line: &str, is_guilty: bool) {
        let text = "    ".repeat(depth) + &escape(line);
        self.lines.push(TextLine { text, is_guilty });
        self.in_paragraph = true;
    }

    /// Wraps `text` after `label`, and indents the further lines by the label's width.
    pub(super) fn wrap(&mut self, label: &str, text: impl AsRef<str>) {
        let indent = " ".repeat(label.len());
        let options = Options::new(WIDTH)
            .initial_indent(label)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        // A no-break space keeps a thread's quoted name on the line of its id.
        let text = escape(text.as_ref()).replace(" \"", "\u{a0}\"");
        for line in textwrap::wrap(&text, options) {
            self.line(0, line.replace("\u{a0}\"", " \""));
        }
    }

    /// A label and its text, with the texts of several such rows in one column.
    pub(super) fn row(&mut self, depth: usize, label: &str, text: &str) {
        self.wrap(
            &format!("{}{:10}", "    ".repeat(depth), format!("{label}:")),
            text,
        );
    }

    pub(super) fn bullet(&mut self, text: impl AsRef<str>) {
        self.wrap("  - ", text);
    }

    /// An entry of a ranking, whose first has index 0.
    pub(super) fn ranked(&mut self, index: usize, text: impl AsRef<str>) {
        self.wrap(&format!("{:2}. ", index + 1), text);
    }

    /// Starts a section.
    pub(super) fn heading(&mut self, title: impl AsRef<str>) {
        self.separate();
        self.line(0, title);
    }

    /// Leaves one blank line, however often it is called.
    pub(super) fn separate(&mut self) {
        if std::mem::take(&mut self.in_paragraph) {
            self.lines.push(TextLine::default());
        }
    }

    pub(super) fn take_text(&mut self) -> String {
        self.lines.drain(..).map(|line| line.text + "\n").collect()
    }

    pub(super) fn drain_into(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(self.take_text().as_bytes())
    }
}
