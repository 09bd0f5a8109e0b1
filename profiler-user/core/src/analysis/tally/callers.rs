//! Adds up by which of the application's methods a site is reached.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{Frame, SiteCaller, Stack, ratio};

/// How many of a stack's innermost application frames tell one path from another.
const PATH_DEPTH: usize = 4;
const PATH_LIMIT: usize = 32;
/// Longer names are left out, since a JVM chooses them and each site has many.
const NAME_LIMIT: usize = 256;
/// A method through which this share of the time goes is not where the paths part.
const SOLE_SHARE: f64 = 0.95;
const LISTED: usize = 8;

/// Held time by path, which starts at the innermost frame.
#[derive(Clone, Debug, Default)]
pub struct CallPaths(BTreeMap<Vec<String>, u64>);

impl CallPaths {
    pub fn add(&mut self, stack: &Stack, held_ns: u64) {
        let mut path = Vec::from_iter(
            stack
                .app_frames()
                .take(2 * PATH_DEPTH)
                .map(Frame::source_name),
        );
        // A proxy and its target have one name.
        path.dedup();
        path.truncate(PATH_DEPTH);
        if path.is_empty() || path.iter().any(|name| name.len() > NAME_LIMIT) {
            return;
        }
        // The cheapest path gives way, so a costly one that comes late is still found.
        if self.0.len() >= PATH_LIMIT && !self.0.contains_key(&path) {
            let cheapest = self.0.iter().min_by_key(|(_, held_ns)| **held_ns);
            if let Some(cheapest) = cheapest.map(|(path, _)| path.clone()) {
                self.0.remove(&cheapest);
            }
        }
        *self.0.entry(path).or_default() += held_ns;
    }

    /// The innermost application frame through which most time went.
    pub fn app_frame(&self) -> Option<String> {
        Some(self.ranked(0).first()?.0.to_owned())
    }

    /// The methods where the paths part. The innermost is often a helper that all of them share.
    pub fn callers(&self, site_ns: u64) -> Vec<SiteCaller> {
        let all_ns = self.0.values().sum();
        let are_several = |ranked: &Vec<(&str, u64)>| {
            ranked
                .first()
                .is_some_and(|(_, held_ns)| ratio(*held_ns, all_ns) < SOLE_SHARE)
        };
        let parting = (0..PATH_DEPTH)
            .map(|depth| self.ranked(depth))
            .find(are_several);
        let ranked = parting.unwrap_or_else(|| self.ranked(0));
        let caller = |(frame, held_ns): (&str, u64)| SiteCaller {
            frame: frame.into(),
            share: ratio(held_ns, site_ns),
        };
        ranked.into_iter().take(LISTED).map(caller).collect()
    }

    /// A path that is shorter counts with its last method.
    fn ranked(&self, depth: usize) -> Vec<(&str, u64)> {
        let mut sums = BTreeMap::<&str, u64>::new();
        for (path, held_ns) in &self.0 {
            *sums.entry(&path[depth.min(path.len() - 1)]).or_default() += held_ns;
        }
        let mut ranked = Vec::from_iter(sums);
        ranked.sort_by_key(|(_, held_ns)| Reverse(*held_ns));
        ranked
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples::{app_frame, frame, stack};

    fn callers(paths: &[(&str, u64)]) -> Vec<(String, f64)> {
        let mut sums = CallPaths::default();
        for (path, held_ns) in paths {
            let own = path.split(' ').map(|class| app_frame(class, "run", 1));
            sums.add(
                &stack(Vec::from_iter(
                    [frame("org.Driver", "read", 1)].into_iter().chain(own),
                )),
                *held_ns,
            );
        }
        sums.callers(100)
            .into_iter()
            .map(|it| (it.frame, it.share))
            .collect()
    }

    #[test]
    fn callers_are_the_methods_where_the_paths_part() {
        assert_eq!(
            callers(&[("Db Orders Main", 90), ("Db Customers Main", 10)]),
            [("Orders.run".into(), 0.9), ("Customers.run".into(), 0.1)]
        );
        assert_eq!(
            callers(&[("Db Db$$SpringCGLIB$$0 Orders", 80)]),
            [("Db.run".into(), 0.8)]
        );
    }

    #[test]
    fn a_costly_path_is_found_after_many_cheap_ones() {
        let cheap = Vec::from_iter((0..50).map(|index| format!("Cheap{index}")));
        let mut paths = Vec::from_iter(cheap.iter().map(|name| (&**name, 1)));
        paths.push(("Costly", 50));
        assert_eq!(callers(&paths)[0], ("Costly.run".into(), 0.5));
    }
}
