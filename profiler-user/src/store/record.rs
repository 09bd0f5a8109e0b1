//! The bytes of entries and watches: the API's messages, with their stacks taken out.

use std::collections::{BTreeMap, HashMap, HashSet};

use pinwatch_proto::v1 as wire;
use prost::Message;
use ring::digest::{SHA256, digest};

use super::entry::{StoredItem, Watch};
use super::error::{StoreFault, StoreResult};
use crate::convert::{FromWire, Malformed, ToWire, WindowDecoder, WindowEncoder, required};
use crate::model::{Deadlock, Diagnosis, Episode, Stack};

/// Past this many bytes of stored stacks, a decoder starts afresh. Decoded, they take four times as much.
const MAX_KNOWN_BYTES: usize = 1 << 20;

#[derive(Message)]
struct StoredRecord {
    /// The hashes of the stacks that were emptied, in the order of [`slots`], and then those of a
    /// window's sites.
    #[prost(fixed64, repeated, tag = "1")]
    stacks: Vec<u64>,
    #[prost(oneof = "StoredBody", tags = "2, 3, 4, 5, 6, 7, 8")]
    body: Option<StoredBody>,
}

/// A [`StoredRecord`] without the cost of its body.
#[derive(Message)]
struct References {
    #[prost(fixed64, repeated, tag = "1")]
    stacks: Vec<u64>,
}

#[derive(prost::Oneof)]
enum StoredBody {
    #[prost(message, tag = "2")]
    Episode(Box<wire::Episode>),
    #[prost(message, tag = "3")]
    Window(Box<wire::Occupancy>),
    #[prost(message, tag = "4")]
    Deadlock(wire::Deadlock),
    #[prost(message, tag = "5")]
    Diagnosis(Box<wire::Diagnosis>),
    #[prost(message, tag = "6")]
    Lost(wire::Lost),
    #[prost(message, tag = "7")]
    Sampled(wire::Sampled),
    #[prost(message, tag = "8")]
    Incident(Box<wire::StoredIncident>),
}

#[derive(Message)]
struct WatchRecord {
    #[prost(uint64, tag = "1")]
    run: u64,
    #[prost(string, tag = "2")]
    boot: String,
    #[prost(message, optional, tag = "3")]
    jvm: Option<wire::Jvm>,
    #[prost(uint64, tag = "4")]
    start_ns: u64,
    #[prost(uint64, tag = "5")]
    end_ns: u64,
    #[prost(uint64, tag = "6")]
    measured_monotonic_ns: u64,
    #[prost(bool, tag = "7")]
    has_ended: bool,
}

/// Adds the item's stacks to `stacks`, by hash.
pub fn encode(item: &StoredItem, stacks: &mut BTreeMap<u64, Vec<u8>>) -> Vec<u8> {
    let mut body = match item {
        StoredItem::Episode(episode) => StoredBody::Episode(episode.to_wire().into()),
        StoredItem::Window(window) => {
            StoredBody::Window(WindowEncoder::default().window(window).into())
        }
        StoredItem::Deadlock(deadlock) => StoredBody::Deadlock(deadlock.to_wire()),
        StoredItem::Diagnosis(diagnosis) => StoredBody::Diagnosis(diagnosis.to_wire().into()),
        StoredItem::Incident(incident) => StoredBody::Incident(incident.to_wire().into()),
        StoredItem::Lost(loss) => StoredBody::Lost(loss.to_wire()),
        StoredItem::Sampled(sampled) => StoredBody::Sampled(sampled.to_wire()),
    };
    let mut hashes = Vec::new();
    let mut take = |stack: wire::Stack| {
        let bytes = stack.encode_to_vec();
        let hash = hash(&bytes);
        stacks.insert(hash, bytes);
        hashes.push(hash);
        hash
    };
    for slot in slots(&mut body) {
        take(std::mem::take(slot));
    }
    if let StoredBody::Window(window) = &mut body {
        let ids: HashMap<_, _> = window
            .new_stacks
            .drain(..)
            .map(|new| (new.id, take(new.stack.unwrap_or_default())))
            .collect();
        let held = window.sites.iter_mut().map(|site| &mut site.stack_id);
        let on_cpu = window.cpu_sites.iter_mut().map(|site| &mut site.stack_id);
        held.chain(on_cpu).for_each(|id| *id = ids[id]);
    }
    let record = StoredRecord {
        stacks: hashes,
        body: Some(body),
    };
    record.encode_to_vec()
}

/// The stacks that a record refers to, with repeats.
pub fn references(record: &[u8]) -> StoreResult<Vec<u64>> {
    Ok(parse::<References>(record)?.stacks)
}

/// How many frames a stored stack has.
pub fn depth(stack: &[u8]) -> StoreResult<usize> {
    /// A `Stack` without the cost of its frames.
    #[derive(Message)]
    struct FrameCount {
        #[prost(message, repeated, tag = "1")]
        frames: Vec<()>,
    }
    Ok(parse::<FrameCount>(stack)?.frames.len())
}

/// Remembers the stacks of sites and episodes, which one record after another refers to.
#[derive(Default)]
pub struct RecordDecoder {
    windows: WindowDecoder,
    known: HashSet<u64>,
    episode_stacks: HashMap<u64, Stack>,
    known_bytes: usize,
}

impl RecordDecoder {
    /// `serial` becomes the id, since those of the engine start again with each run. `None` for a kind
    /// of record that only a newer pinwatch has.
    pub fn decode(
        &mut self,
        record: &[u8],
        serial: u64,
        load: impl Fn(u64) -> StoreResult<Vec<u8>>,
    ) -> StoreResult<Option<StoredItem>> {
        let record: StoredRecord = parse(record)?;
        let Some(mut body) = record.body else {
            return Ok(None);
        };
        let mut hashes = record.stacks.into_iter();
        if self.known_bytes > MAX_KNOWN_BYTES {
            *self = Self::default();
        }
        let own_stack = match &body {
            StoredBody::Episode(episode) if episode.stack.is_some() => {
                Some(self.episode_stack(hashes.next().ok_or(Malformed("stack"))?, &load)?)
            }
            _ => None,
        };
        for slot in slots(&mut body).into_iter().skip(own_stack.iter().len()) {
            *slot = parse(&load(hashes.next().ok_or(Malformed("stack"))?)?)?;
        }
        Ok(Some(match body {
            StoredBody::Episode(mut episode) => {
                episode.id = serial;
                let episode = Episode::from_wire(*episode)?;
                let stack = own_stack.unwrap_or_else(|| episode.stack.clone());
                StoredItem::Episode(Episode { stack, ..episode }.into())
            }
            StoredBody::Deadlock(mut deadlock) => {
                deadlock.id = serial;
                StoredItem::Deadlock(Deadlock::from_wire(deadlock)?.into())
            }
            StoredBody::Window(mut window) => {
                for id in hashes.filter(|hash| self.known.insert(*hash)) {
                    let bytes = load(id)?;
                    self.known_bytes += bytes.len();
                    let stack = Some(parse(&bytes)?);
                    window.new_stacks.push(wire::StackDefinition { id, stack });
                }
                StoredItem::Window(self.windows.window(*window)?.into())
            }
            StoredBody::Diagnosis(diagnosis) => {
                StoredItem::Diagnosis(Diagnosis::from_wire(*diagnosis)?.into())
            }
            StoredBody::Incident(incident) => StoredItem::Incident(FromWire::from_wire(*incident)?),
            StoredBody::Lost(loss) => StoredItem::Lost(FromWire::from_wire(loss)?),
            StoredBody::Sampled(sampled) => StoredItem::Sampled(FromWire::from_wire(sampled)?),
        }))
    }

    fn episode_stack(
        &mut self,
        hash: u64,
        load: impl Fn(u64) -> StoreResult<Vec<u8>>,
    ) -> StoreResult<Stack> {
        if let Some(stack) = self.episode_stacks.get(&hash) {
            return Ok(stack.clone());
        }
        let bytes = load(hash)?;
        self.known_bytes += bytes.len();
        let stack = Stack::from_wire(parse(&bytes)?)?;
        self.episode_stacks.insert(hash, stack.clone());
        Ok(stack)
    }
}

pub fn encode_watch(watch: &Watch) -> Vec<u8> {
    let record = WatchRecord {
        run: watch.run,
        boot: watch.boot.clone(),
        jvm: Some(watch.jvm.to_wire()),
        start_ns: watch.start_ns,
        end_ns: watch.end_ns,
        measured_monotonic_ns: watch.measured_monotonic_ns,
        has_ended: watch.has_ended,
    };
    record.encode_to_vec()
}

pub fn decode_watch(bytes: &[u8]) -> StoreResult<Watch> {
    let record: WatchRecord = parse(bytes)?;
    Ok(Watch {
        run: record.run,
        boot: record.boot,
        jvm: required(record.jvm, "jvm")?,
        start_ns: record.start_ns,
        end_ns: record.end_ns,
        measured_monotonic_ns: record.measured_monotonic_ns,
        has_ended: record.has_ended,
    })
}

/// Cryptographic, so that one JVM cannot craft a stack that takes the place of another's.
fn hash(bytes: &[u8]) -> u64 {
    let sum = digest(&SHA256, bytes);
    let first = sum.as_ref().iter().take(8);
    first.fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

fn parse<T: Message + Default>(bytes: &[u8]) -> StoreResult<T> {
    T::decode(bytes).map_err(|error| StoreFault::Unusable(error.to_string()))
}

/// The stacks within a body. Which they are, and their order, is part of the format.
fn slots(body: &mut StoredBody) -> Vec<&mut wire::Stack> {
    fn waiters(links: &mut [wire::Link]) -> impl Iterator<Item = &mut wire::Party> {
        links.iter_mut().filter_map(|link| link.waiter.as_mut())
    }
    let (mut stacks, mut parties) = (Vec::new(), Vec::new());
    let (mut bottlenecks, mut growth) = (Vec::new(), Vec::new());
    match body {
        StoredBody::Episode(episode) => {
            stacks.extend(&mut episode.stack);
            parties.extend(&mut episode.owner);
            parties.extend(&mut episode.first_waiter);
            parties.extend(waiters(&mut episode.wait_chain));
        }
        StoredBody::Window(window) => {
            parties.extend(window.sites.iter_mut().flat_map(|site| &mut site.owner));
            if let Some(stalls) = &mut window.stalls {
                bottlenecks.extend(&mut stalls.bottlenecks);
                growth.extend(&mut stalls.growth);
            }
        }
        StoredBody::Deadlock(deadlock) => parties.extend(waiters(&mut deadlock.links)),
        StoredBody::Diagnosis(diagnosis) => {
            bottlenecks.extend(&mut diagnosis.bottlenecks);
            for site in &mut diagnosis.sites {
                stacks.extend(&mut site.stack);
                parties.extend(&mut site.owner);
            }
            for site in &mut diagnosis.cpu_sites {
                stacks.extend(&mut site.stack);
            }
            if let Some(deadlock) = &mut diagnosis.deadlock {
                parties.extend(waiters(&mut deadlock.links));
            }
        }
        StoredBody::Incident(_) | StoredBody::Lost(_) | StoredBody::Sampled(_) => {}
    }
    stacks.extend(parties.into_iter().flat_map(|info| &mut info.stack));
    // These come last, so that a release that does not know them still finds the others.
    for bottleneck in bottlenecks {
        stacks.extend(&mut bottleneck.stack);
        let holders = bottleneck.holders.iter_mut().flat_map(|it| &mut it.party);
        stacks.extend(holders.flat_map(|info| &mut info.stack));
    }
    stacks.extend(growth.into_iter().flat_map(|growth| &mut growth.stack));
    stacks
}
