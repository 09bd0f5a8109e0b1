//! Names the file that is mapped at an address, for page faults, which can come by the thousand.

use std::collections::VecDeque;
use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Process;

const KEPT_RANGES: usize = 256;
/// Reading `maps` takes about a millisecond, and holds up the process's own `mmap` calls.
const SEARCH_SPACING: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct MappedFiles {
    /// Where mappings were found, the latest first. A file can take another's place, so no name is kept.
    ranges: VecDeque<Range<u64>>,
    searched: Option<Instant>,
}

impl MappedFiles {
    /// `None` for anonymous memory, or if a search was needed too soon after the last.
    pub fn path_at(&mut self, process: &Process, address: u64) -> Option<String> {
        let folder = process.live_folder()?;
        let link = |Range { start, end }: &Range<u64>| {
            fs::read_link(format!("{folder}/map_files/{start:x}-{end:x}")).ok()
        };
        let known = self.ranges.iter().find(|range| range.contains(&address));
        let path = known.and_then(link).or_else(|| {
            self.searched
                .is_none_or(|time| time.elapsed() >= SEARCH_SPACING)
                .then_some(())?;
            self.searched = Some(Instant::now());
            let mapping = process
                .mappings()
                .ok()?
                .find(|mapping| mapping.addresses.contains(&address))?;
            self.ranges.push_front(mapping.addresses);
            self.ranges.truncate(KEPT_RANGES);
            Some(mapping.path)
        })?;
        Some(path.to_string_lossy().trim_end_matches(" (deleted)").into())
    }
}
