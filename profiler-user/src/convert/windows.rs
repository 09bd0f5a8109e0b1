//! Encodes and decodes a series of windows, in which each stack is sent once and then referred to by id.

use std::collections::HashMap;
use std::sync::Arc;

use pinwatch_proto::v1 as wire;

use super::field::{FromWire, Malformed, ToWire, required};
use crate::analysis::StackTable;
use crate::model::{
    CarrierWaits, CpuTotal, Durations, Occupancy, Site, SiteTotal, Stack, Stalls, WallTotal,
};

/// Once the stacks that were sent take more than this, both ends empty their tables.
const MAX_KNOWN_BYTES: usize = 16 << 20;

pub struct WindowEncoder {
    ids: StackTable<u64>,
    last_id: u64,
    new_stacks: Vec<wire::StackDefinition>,
    /// Of each JVM's last window, by PID.
    stalls: HashMap<u32, Arc<Stalls>>,
}

impl Default for WindowEncoder {
    fn default() -> Self {
        Self {
            ids: StackTable::new(MAX_KNOWN_BYTES),
            last_id: 0,
            new_stacks: Vec::new(),
            stalls: HashMap::new(),
        }
    }
}

impl WindowEncoder {
    pub fn window(&mut self, window: &Occupancy) -> wire::Occupancy {
        let forget_stacks = self.ids.clear_if_full();
        let sites = window.sites.iter().map(|total| self.site(total)).collect();
        let cpu_sites = window.cpu_sites.iter().map(|total| wire::CpuTotal {
            activity: total.activity.to_wire(),
            stack_id: self.stack_id(&total.stack),
            samples: total.samples,
            cpu_ns: total.cpu_ns,
        });
        let cpu_sites = cpu_sites.collect();
        let wall = window.wall.iter().map(|total| wire::WallTotal {
            state: total.state.to_wire(),
            mounted: total.mounted,
            stack_id: self.stack_id(&total.stack),
            thread_ns: total.thread_ns,
        });
        let wall = wall.collect();
        if forget_stacks {
            self.stalls.clear();
        }
        let earlier = replace_stalls(&mut self.stalls, window.pid, &window.stalls);
        let same_stalls = earlier
            .zip(window.stalls.as_ref())
            .is_some_and(|(earlier, now)| Arc::ptr_eq(&earlier, now));
        wire::Occupancy {
            pid: window.pid,
            start_time: Some(window.start_time.to_wire()),
            start_monotonic_ns: window.start_monotonic_ns,
            duration_ns: window.duration_ns,
            carriers: window.carriers.to_wire(),
            pool: window.pool.to_wire(),
            queue: Some(window.queue.to_wire()),
            carrier_waits: (window.carrier_waits != CarrierWaits::default()).then(|| {
                let CarrierWaits { ended, open } = &window.carrier_waits;
                wire::CarrierWaits {
                    ended: buckets(ended),
                    longest_ended_ns: ended.longest_ns(),
                    open: buckets(open),
                    longest_open_ns: open.longest_ns(),
                }
            }),
            sites,
            cpu_sites,
            uncaptured: window.uncaptured,
            lost: window.lost,
            missed_carriers: window.missed_carriers,
            lacks_cpu_samples: window.lacks_cpu_samples,
            halt: window.halt.to_wire(),
            stalls: window
                .stalls
                .as_ref()
                .filter(|_| !same_stalls)
                .map(|stalls| Stalls::to_wire(stalls)),
            same_stalls,
            wall,
            throttling: window.throttling.to_wire(),
            new_stacks: std::mem::take(&mut self.new_stacks),
            forget_stacks,
        }
    }

    fn site(&mut self, total: &SiteTotal) -> wire::SiteTotal {
        wire::SiteTotal {
            cause: total.site.cause.to_wire(),
            fixed_by_jdk24: total.site.fixed_by_jdk24,
            waits_for: total.site.waits_for.clone(),
            stack_id: self.stack_id(&total.site.stack),
            started: total.started,
            carried: total.carried,
            held_ns: total.held_ns,
            compensated_ns: total.compensated_ns,
            extra_carriers: total.extra_carriers,
            durations: buckets(&total.durations),
            longest_ns: total.durations.longest_ns(),
            open_ns: total.open_ns.clone(),
            owner: total.owner.to_wire(),
            target: total.target.to_wire(),
        }
    }

    fn stack_id(&mut self, stack: &Stack) -> u64 {
        if let Some(id) = self.ids.get(stack) {
            return *id;
        }
        self.last_id += 1;
        self.ids.insert(stack, self.last_id);
        self.new_stacks.push(wire::StackDefinition {
            id: self.last_id,
            stack: Some(stack.to_wire()),
        });
        self.last_id
    }
}

#[derive(Default)]
pub struct WindowDecoder {
    stacks: HashMap<u64, Arc<Stack>>,
    /// The last site with each stack, so that windows share it as they do in the engine.
    sites: HashMap<u64, Arc<Site>>,
    stalls: HashMap<u32, Arc<Stalls>>,
}

impl WindowDecoder {
    pub fn window(&mut self, wire: wire::Occupancy) -> Result<Occupancy, Malformed> {
        if wire.forget_stacks {
            *self = Self::default();
        }
        for definition in wire.new_stacks {
            let stack: Stack = required(definition.stack, "stack")?;
            self.stacks.insert(definition.id, stack.into());
        }
        let sites = wire.sites.into_iter().map(|total| self.site_total(total));
        let sites = sites.collect::<Result<_, _>>()?;
        let stalls = match wire.stalls {
            Some(stalls) => Some(Arc::new(Stalls::from_wire(stalls)?)),
            None => self
                .stalls
                .get(&wire.pid)
                .filter(|_| wire.same_stalls)
                .cloned(),
        };
        replace_stalls(&mut self.stalls, wire.pid, &stalls);
        let wall = wire.wall.iter().map(|total| {
            Ok(WallTotal {
                state: total
                    .state
                    .and_then(|state| FromWire::from_wire(state).ok()),
                mounted: total.mounted,
                stack: Stack::clone(self.stack(total.stack_id)?),
                thread_ns: total.thread_ns,
            })
        });
        let cpu_sites = wire.cpu_sites.iter().map(|total| {
            Ok(CpuTotal {
                activity: FromWire::from_wire(total.activity)?,
                stack: self.stack(total.stack_id)?.clone(),
                samples: total.samples,
                cpu_ns: total.cpu_ns,
            })
        });
        Ok(Occupancy {
            pid: wire.pid,
            start_time: required(wire.start_time, "start_time")?,
            start_monotonic_ns: wire.start_monotonic_ns,
            duration_ns: wire.duration_ns,
            carriers: FromWire::from_wire(wire.carriers)?,
            pool: FromWire::from_wire(wire.pool)?,
            queue: required(wire.queue, "queue")?,
            carrier_waits: wire
                .carrier_waits
                .map_or_else(CarrierWaits::default, |waits| CarrierWaits {
                    ended: durations(&waits.ended, waits.longest_ended_ns),
                    open: durations(&waits.open, waits.longest_open_ns),
                }),
            sites,
            cpu_sites: cpu_sites.collect::<Result<_, _>>()?,
            uncaptured: wire.uncaptured,
            lost: wire.lost,
            missed_carriers: wire.missed_carriers,
            lacks_cpu_samples: wire.lacks_cpu_samples,
            halt: FromWire::from_wire(wire.halt)?,
            stalls,
            wall: wall.collect::<Result<_, _>>()?,
            throttling: FromWire::from_wire(wire.throttling)?,
        })
    }

    fn site_total(&mut self, wire: wire::SiteTotal) -> Result<SiteTotal, Malformed> {
        Ok(SiteTotal {
            site: self.site(&wire)?,
            started: wire.started,
            carried: wire.carried,
            held_ns: wire.held_ns,
            compensated_ns: wire.compensated_ns,
            extra_carriers: wire.extra_carriers,
            durations: durations(&wire.durations, wire.longest_ns),
            open_ns: wire.open_ns,
            owner: FromWire::from_wire(wire.owner)?,
            target: FromWire::from_wire(wire.target)?,
        })
    }

    fn site(&mut self, wire: &wire::SiteTotal) -> Result<Arc<Site>, Malformed> {
        let cause = FromWire::from_wire(wire.cause)?;
        if let Some(site) = self.sites.get(&wire.stack_id)
            && (site.cause, site.fixed_by_jdk24) == (cause, wire.fixed_by_jdk24)
            && site.waits_for == wire.waits_for
        {
            return Ok(site.clone());
        }
        let stack = Stack::clone(self.stack(wire.stack_id)?);
        let waits_for = wire.waits_for.clone();
        let site = Arc::new(Site::new(cause, wire.fixed_by_jdk24, waits_for, stack));
        self.sites.insert(wire.stack_id, site.clone());
        Ok(site)
    }

    fn stack(&self, id: u64) -> Result<&Arc<Stack>, Malformed> {
        self.stacks.get(&id).ok_or(Malformed("stack_id"))
    }
}

fn buckets(durations: &Durations) -> Vec<wire::DurationBucket> {
    let bucket = |(duration_ns, count)| wire::DurationBucket { duration_ns, count };
    durations.buckets().map(bucket).collect()
}

fn durations(buckets: &[wire::DurationBucket], longest_ns: u64) -> Durations {
    Durations::from_buckets(
        buckets.iter().map(|it| (it.duration_ns, it.count)),
        longest_ns,
    )
}

/// Returns the JVM's earlier ones.
fn replace_stalls(
    by_pid: &mut HashMap<u32, Arc<Stalls>>,
    pid: u32,
    stalls: &Option<Arc<Stalls>>,
) -> Option<Arc<Stalls>> {
    match stalls {
        Some(stalls) => by_pid.insert(pid, stalls.clone()),
        None => by_pid.remove(&pid),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    /// How many stacks went along with the window, and whether older ones were forgotten.
    fn send(ends: &mut (WindowEncoder, WindowDecoder), window: &Occupancy) -> (usize, bool) {
        let wire = ends.0.window(window);
        let sent = (wire.new_stacks.len(), wire.forget_stacks);
        assert_eq!(ends.1.window(wire).as_ref(), Ok(window));
        sent
    }

    #[test]
    fn a_stack_is_sent_once_until_too_many_are_known() {
        let (mut ends, window) = (Default::default(), samples::occupancy());
        assert_eq!(send(&mut ends, &window), (2, false));
        assert_eq!(send(&mut ends, &window), (0, false));
        let mut deep = window.clone();
        deep.cpu_sites[0].stack = samples::stack(vec![samples::frame("A", "b", 1); 200_000]).into();
        assert_eq!(send(&mut ends, &deep), (1, false));
        assert_eq!(send(&mut ends, &window), (2, true));
        assert_eq!(ends.1.stacks.len(), 2);
    }

    #[test]
    fn two_causes_may_share_a_stack() {
        let mut window = samples::occupancy();
        window.sites.push(SiteTotal {
            site: Site::new(
                crate::model::Cause::FileIo,
                None,
                None,
                samples::episode().stack,
            )
            .into(),
            ..window.sites[0].clone()
        });
        assert_eq!(send(&mut Default::default(), &window), (2, false));
    }

    #[test]
    fn a_stack_that_was_never_sent_is_malformed() {
        let mut encoder = WindowEncoder::default();
        encoder.window(&samples::occupancy());
        let second = encoder.window(&samples::occupancy());
        assert_eq!(
            WindowDecoder::default().window(second),
            Err(Malformed("stack_id"))
        );
    }
}
