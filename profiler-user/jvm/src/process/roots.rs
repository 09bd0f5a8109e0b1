//! Files in other root folders than pinwatch's own: a container's, and from a container the host's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open, openat};

const FILE_LIMIT: u64 = 16 << 20;

/// That of PID 1, which is the host's also in a container that shares the host's PID namespace.
/// Reaching it takes the same privilege as reading a JVM does.
pub fn host_root() -> PathBuf {
    let init = Path::new("/proc/1/root");
    if init.is_dir() { init } else { Path::new("/") }.into()
}

/// Whoever owns the root chooses what is in it. So this follows no link, which could lead out of
/// it, reads only a regular file, and stops at a limit.
pub(super) fn read_below(root: &Path, path: &Path) -> Option<String> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let mut found = open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    for name in path.strip_prefix("/").ok()? {
        let step = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        found = openat(&found, name, step, Mode::empty()).ok()?;
    }
    // Opening a device can have effects, so the type is checked on a descriptor that only names the file.
    let found = File::from(found);
    found.metadata().ok()?.is_file().then_some(())?;
    let file = File::from(open(super::maps::path_of(&found), flags, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    file.take(FILE_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_regular_file_inside_the_root_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("etc")).unwrap();
        fs::write(root.join("etc/passwd"), "own").unwrap();
        symlink("/etc/passwd", root.join("etc/link")).unwrap();
        symlink("/etc", root.join("outside")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, root.join("etc/pipe"), Mode::RWXU).unwrap();
        let paths = ["/etc/passwd", "/etc/link", "/outside/passwd", "/etc/pipe"];
        assert_eq!(
            paths.map(|path| read_below(root, path.as_ref())),
            [Some("own".into()), None, None, None]
        );
    }
}
