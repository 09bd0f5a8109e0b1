use serde::Serialize;

use super::json::named;

/// What a thread waits for outside the JVM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Endpoint {
    pub kind: EndpointKind,
    /// A socket's peer, a file's path, `pipe:[INODE]`, or a process's name and PID.
    pub name: String,
    pub descriptor: Option<u32>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum EndpointKind {
        Socket => "socket",
        Pipe => "pipe",
        File => "file",
        Process => "process",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

impl Endpoint {
    /// `path` is a file's, or what `/proc/PID/fd` shows for a pipe.
    pub fn of_path(path: String, descriptor: Option<u32>) -> Self {
        let is_pipe = path.starts_with("pipe:[");
        Self {
            kind: if is_pipe {
                EndpointKind::Pipe
            } else {
                EndpointKind::File
            },
            name: path,
            descriptor,
        }
    }
}
