//! The JSON that pinwatch prints.
//!
//! Spelled out here, and not shared with the product, so that a renamed field fails a test.

use std::fmt;

use serde::Deserialize;

use super::report::{Location, Thread};
use super::time::MILLISECOND;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    Attached(Attached),
    Detached { pid: u32 },
    Episode(Box<Episode>),
    Deadlock(Deadlock),
    Lost { stage: String, count: u64 },
    Sampled { count: u64 },
}

#[derive(Clone, Debug, Deserialize)]
pub struct Attached {
    pub pid: u32,
    pub java_version: String,
    pub limitation: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Episode {
    pub id: u64,
    pub pid: u32,
    pub state: String,
    pub ending: Option<String>,
    pub cause: String,
    pub other_causes: Vec<String>,
    pub start_time: String,
    pub start_monotonic_ns: u64,
    pub duration_ns: u64,
    pub began_before_attach: bool,
    pub fixed_by_jdk24: Option<bool>,
    pub compensated: Option<bool>,
    pub carrier: Carrier,
    pub virtual_thread: Option<VirtualThread>,
    pub stack: Vec<Frame>,
    pub stack_complete: bool,
    pub stack_gap: Option<String>,
    pub waits_for: Option<Resource>,
    pub owner: Option<Party>,
    pub first_waiter: Option<Party>,
    pub wait_chain: Vec<Link>,
    pub syscall: Option<Syscall>,
    pub native_call: Option<NativeCall>,
}

impl Episode {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn end_ns(&self) -> u64 {
        self.start_monotonic_ns + self.duration_ns
    }

    pub fn thread_id(&self) -> Option<u64> {
        self.virtual_thread.as_ref().map(|thread| thread.id)
    }

    pub fn thread_name(&self) -> Option<&str> {
        self.virtual_thread.as_ref()?.name.as_deref()
    }

    /// The innermost frame outside the JDK, and everything below it.
    pub fn stack_from_site(&self) -> &[Frame] {
        let site = self.stack.iter().position(|f| !f.jdk && !f.hidden);
        &self.stack[site.unwrap_or(self.stack.len())..]
    }

    /// The innermost frame of a method, given as `class.method`.
    #[track_caller]
    pub fn frame(&self, name: &str) -> &Frame {
        let frame = self.stack.iter().find(|frame| frame.name() == name);
        frame.unwrap_or_else(|| panic!("no frame {name} in {self}"))
    }

    pub fn futex(&self) -> Option<&Futex> {
        self.syscall.as_ref()?.futex.as_ref()
    }
}

impl fmt::Display for Episode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let frames = self.stack.iter().filter(|frame| !frame.hidden);
        let frames: Vec<String> = frames.take(10).map(Frame::name).collect();
        write!(
            formatter,
            "{} {} episode of {:.2} ms on {:?} at {frames:?}",
            self.ending.as_ref().unwrap_or(&self.state),
            self.cause,
            self.duration_ns as f64 / MILLISECOND as f64,
            self.thread_name().unwrap_or("?"),
        )
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Carrier {
    pub tid: u32,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct VirtualThread {
    pub id: u64,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub hidden: bool,
    pub jdk: bool,
    pub tier: String,
    pub inlined: bool,
    pub monitors: Vec<Monitor>,
    pub obstacle: Option<Obstacle>,
}

impl Frame {
    pub fn name(&self) -> String {
        format!("{}.{}", self.class, self.method)
    }

    pub fn location(&self) -> Location {
        let (class, method) = (self.class.clone(), self.method.clone());
        (class, method, self.file.clone(), self.line)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Monitor {
    pub class: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Obstacle {
    pub kind: String,
    pub class: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Resource {
    pub kind: String,
    pub class: Option<String>,
    pub address: Option<String>,
}

/// Another thread. Only an owner or a waiter has more than an identity.
#[derive(Clone, Debug, Deserialize)]
pub struct Party {
    pub id: u64,
    pub name: Option<String>,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    pub state: Option<String>,
    pub mounted: Option<bool>,
    pub stack: Option<Vec<Frame>>,
    pub stack_complete: Option<bool>,
}

impl Party {
    pub fn is(&self, thread: &Thread) -> bool {
        self.id == thread.id
            && self.is_virtual == thread.is_virtual
            && self.name.as_ref() == Some(&thread.name)
    }

    pub fn frame_names(&self) -> Vec<String> {
        self.stack.iter().flatten().map(Frame::name).collect()
    }
}

impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_virtual {
            "virtual"
        } else {
            "platform"
        };
        write!(formatter, "{kind} thread #{} {:?}", self.id, self.name)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Link {
    pub thread: Party,
    pub waits_for: Option<Resource>,
    pub depends_on: Option<Dependency>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Dependency {
    pub kind: String,
    pub thread_id: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Syscall {
    pub number: u32,
    pub name: Option<String>,
    pub futex: Option<Futex>,
    pub path: Option<String>,
    pub peer: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Futex {
    /// In hexadecimal, with `0x`.
    pub address: String,
    pub outcome: Option<String>,
    pub waker_tid: Option<u32>,
    pub waker: Option<Party>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NativeCall {
    pub library: String,
    pub function: Option<String>,
    pub offset: u64,
    pub start_monotonic_ns: Option<u64>,
    pub calls: Option<u64>,
    pub blocked_calls: Option<u64>,
    pub frames: Vec<NativeFrame>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NativeFrame {
    pub library: String,
    pub function: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Deadlock {
    pub id: u64,
    pub pid: u32,
    pub ended: bool,
    pub kind: String,
    pub summary: String,
    pub stuck_carriers: usize,
    pub carriers: usize,
    pub links: Vec<Link>,
}
