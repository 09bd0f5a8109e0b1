//! Decides when page faults are probed for their address: while they hold carriers and a client watches.

use std::any::Any;

use super::environment::Environment;
use crate::engine::clock::SECOND;
use crate::engine::focus::Demand;
use crate::model::{Blocking, Hold};

/// The probe stays for this long after the last such hold. One that could not be attached is not tried sooner.
const KEPT_NS: u64 = 10 * SECOND;

#[derive(Default)]
pub struct PageFaultWatch {
    probe: Option<Box<dyn Any>>,
    until_ns: Option<u64>,
}

impl PageFaultWatch {
    pub fn note(&mut self, env: &Environment<'_>, hold: &Hold) {
        if hold.blocking == Blocking::PageFault
            && env.focus.demand(env.pid) != Demand::NoClient
            && self.until_ns.replace(env.now_ns() + KEPT_NS).is_none()
        {
            self.probe = env.probes.probe_page_faults();
        }
    }

    /// When [`Self::review`] is next due.
    pub fn due_ns(&self) -> Option<u64> {
        self.until_ns
    }

    pub fn review(&mut self, now_ns: u64) {
        if self
            .until_ns
            .take_if(|until_ns| now_ns >= *until_ns)
            .is_some()
        {
            self.probe = None;
        }
    }
}
