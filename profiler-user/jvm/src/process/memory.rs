//! Reads of a JVM's memory, which all go through [`Memory`].

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use foldhash::HashMap;
use pinwatch_ebpf::memory::ReadMemory;

/// A process's address space: live, recorded or made up.
pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable>;

    /// Whether a read costs a system call, so that a whole page is as cheap as a word.
    fn is_remote(&self) -> bool {
        false
    }

    /// Counts a read that a cache has answered. See [`ReadBudget`].
    fn count_read(&self) -> Result<(), Unreadable> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unreadable;

/// `/proc/PID/mem`, which stays with its process even if the PID is used again.
impl Memory for File {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let outcome = self.read_exact_at(buffer, address);
        // Callers read a value again to see that nothing has changed meanwhile, and arm64 may
        // reorder loads. On x86-64 this is no instruction.
        fence(Ordering::Acquire);
        outcome.map_err(|_| Unreadable)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// Makes reads fail once one piece of work has made a few seconds' worth. Each walk has a cap of
/// its own, but in a cyclic structure the caps of nested walks multiply.
pub struct ReadBudget {
    memory: Remote,
    left: Cell<u64>,
}

impl ReadBudget {
    /// One unit is a read from a cache. The largest census uses a third of this.
    const FULL: u64 = 200_000_000;
    const SYSTEM_CALL_COST: u64 = 32;
    const BYTES_PER_UNIT: u64 = 64;

    pub fn new(memory: Remote) -> Self {
        Self {
            memory,
            left: Cell::new(Self::FULL),
        }
    }

    pub fn renew(&self) {
        self.left.set(Self::FULL);
    }

    fn spend(&self, cost: u64) -> Result<(), Unreadable> {
        self.left.update(|left| left.saturating_sub(cost));
        (self.left.get() != 0).then_some(()).ok_or(Unreadable)
    }
}

impl Memory for ReadBudget {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.spend(Self::SYSTEM_CALL_COST + buffer.len() as u64 / Self::BYTES_PER_UNIT)?;
        self.memory.0.read(address, buffer)
    }

    fn is_remote(&self) -> bool {
        self.memory.0.is_remote()
    }

    fn count_read(&self) -> Result<(), Unreadable> {
        self.spend(1)
    }
}

/// Typed reads from a [`Memory`]. A read that fails gives `None`, never zero.
#[derive(Clone)]
pub struct Remote(pub Rc<dyn Memory>);

const PAGE_BYTES: usize = 4096;

impl ReadMemory for Remote {
    const THREAD_LIMIT: u32 = 32 * 1024;

    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.0.read(address, buffer).is_ok()
    }
}

impl Remote {
    /// Fails if `length`, which the target chose, is over `limit`.
    pub fn vector(&self, address: u64, length: u64, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(length).ok().filter(|_| length <= limit)?];
        self.read(address, &mut bytes).then_some(bytes)
    }

    /// Fails if `count`, which the target chose, is over `limit`.
    pub fn words(&self, address: u64, count: u32, limit: u32) -> Option<Vec<u64>> {
        let bytes = self.vector(address, u64::from(count) * 8, u64::from(limit) * 8)?;
        let words = bytes.as_chunks().0.iter();
        Some(words.copied().map(u64::from_ne_bytes).collect())
    }

    /// A C string, cut after about `limit` bytes.
    pub fn string(&self, address: u64, limit: usize) -> Option<String> {
        const STEP: u64 = 64;
        let mut text = Vec::new();
        while text.len() < limit {
            // Aligned steps never cross into a page that the string does not reach.
            let next = address.checked_add(text.len() as u64)?;
            let step = self.vector(next, STEP - next % STEP, STEP)?;
            let end = step.iter().position(|&byte| byte == 0);
            text.extend(&step[..end.unwrap_or(step.len())]);
            if end.is_some() {
                break;
            }
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    /// A view that reads whole pages and keeps them, for one pass over many small things that lie
    /// close together. It does not see later changes.
    pub fn cached(&self) -> Self {
        if !self.0.is_remote() {
            return self.clone();
        }
        Self(Rc::new(PageCache {
            memory: self.0.clone(),
            pages: RefCell::default(),
        }))
    }
}

struct PageCache {
    memory: Rc<dyn Memory>,
    pages: RefCell<CachedPages>,
}

#[derive(Default)]
struct CachedPages {
    pages: Vec<(u64, Box<[u8; PAGE_BYTES]>)>,
    indexes: HashMap<u64, usize>,
    /// The index that was last used for each remainder of a page number. It saves most hashing.
    recent: [usize; 31],
}

impl CachedPages {
    fn page(&mut self, memory: &dyn Memory, start: u64) -> Result<&[u8], Unreadable> {
        const PAGE_LIMIT: usize = 4096;
        let slot = start as usize / PAGE_BYTES % self.recent.len();
        let guess = self.pages.get(self.recent[slot]);
        if guess.is_none_or(|(address, _)| *address != start) {
            self.recent[slot] = match self.indexes.get(&start) {
                Some(&index) => index,
                None => {
                    let mut page = Box::new([0; PAGE_BYTES]);
                    memory.read(start, &mut page[..])?;
                    if self.pages.len() >= PAGE_LIMIT {
                        *self = Self::default();
                    }
                    self.indexes.insert(start, self.pages.len());
                    self.pages.push((start, page));
                    self.pages.len() - 1
                }
            };
        }
        Ok(&self.pages[self.recent[slot]].1[..])
    }
}

impl Memory for PageCache {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let offset = address as usize % PAGE_BYTES;
        if offset + buffer.len() > PAGE_BYTES {
            return self.memory.read(address, buffer);
        }
        self.memory.count_read()?;
        let mut pages = self.pages.borrow_mut();
        let page = pages.page(&*self.memory, address - offset as u64)?;
        buffer.copy_from_slice(&page[offset..offset + buffer.len()]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every pointer in it leads to itself.
    struct Cycle;

    impl Memory for Cycle {
        fn read(&self, _: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
            buffer.fill(0);
            Ok(())
        }

        fn is_remote(&self) -> bool {
            true
        }
    }

    #[test]
    fn an_endless_walk_ends_even_in_a_cache_and_the_next_may_read_again() {
        let read_budget = Rc::new(ReadBudget::new(Remote(Rc::new(Cycle))));
        let cached = Remote(read_budget.clone()).cached();
        read_budget.left.set(1000);
        let steps = std::iter::successors(Some(0), |&address| cached.word(address, 0));
        assert!((800..1000).contains(&steps.take(2000).count()));
        read_budget.renew();
        assert_eq!(cached.word(0, 0), Some(0));
    }
}
