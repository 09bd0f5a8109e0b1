//! What a fixture says it did. `tests/java/README.md` describes the fields.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The outcome of one scenario, or its state so far.
#[derive(Debug, Deserialize)]
pub struct Report {
    #[serde(skip)]
    pub ops: Vec<Op>,
    /// How long the carriers waited for a CPU meanwhile, in all.
    #[serde(skip)]
    pub cpu_wait_ns: u64,
    pub facts: Facts,
}

impl Report {
    /// The operations that held a carrier.
    pub fn pins(&self) -> impl Iterator<Item = &Op> {
        self.ops.iter().filter(|op| op.cause.is_some())
    }
}

/// One blocking operation on a virtual thread.
#[derive(Clone, Debug, Deserialize)]
pub struct Op {
    pub thread: Thread,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub frame: String,
    pub cause: Option<String>,
    pub brief: bool,
    /// How long its carrier waited for a CPU. Unless `brief`, that of the whole scenario stands in.
    pub cpu_wait_ns: u64,
    /// How often its carrier went to sleep, if it is `brief`.
    pub sleeps: u64,
    /// How often its carrier parked, if it is `brief`.
    pub parks: u64,
    pub carrier_tid: u32,
    pub fixed_by_jdk24: Option<bool>,
    pub owner: Option<Thread>,
    pub facts: Facts,
    pub visible_frames: Option<Vec<Location>>,
    pub all_frames: Option<Vec<Location>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Thread {
    pub id: u64,
    pub name: String,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
}

/// Class, method, file and line.
pub type Location = (String, String, Option<String>, Option<u32>);

#[derive(Clone, Debug, Deserialize)]
pub struct Facts(Map<String, Value>);

impl Facts {
    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> T {
        let fact = self.0.get(name);
        T::deserialize(fact.unwrap_or_else(|| panic!("no fact {name} in {self:?}"))).unwrap()
    }
}
