use serde::Serialize;

use super::json::named;
use super::{CarrierWait, Cause, Verdict};

/// Two recordings, site by site.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub baseline: Side,
    pub current: Side,
    /// The largest change first, and those that are the same last.
    pub sites: Vec<SiteChange>,
    /// How many fewer carriers are held, on average.
    pub freed_carriers: f64,
    /// What the baseline forecast for the sites that are gone. `None` if none is.
    pub forecast_carriers: Option<f64>,
}

impl Comparison {
    /// Those that are not the same.
    pub fn changed_sites(&self) -> &[SiteChange] {
        &self.sites[..self
            .sites
            .partition_point(|site| site.change != Change::Same)]
    }
}

/// One recording's JVMs that ran virtual threads, together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Side {
    /// The gravest of their verdicts.
    pub verdict: Verdict,
    /// Summed over the JVMs. A site's rate is per second of the JVMs that have it.
    pub observed_ns: u64,
    #[serde(flatten)]
    pub rate: Rate,
    pub lost: u64,
    /// That of the JVM in which the median is longest.
    pub carrier_wait: Option<CarrierWait>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteChange {
    pub change: Change,
    pub cause: Cause,
    /// As the current recording names them, unless the site is gone.
    pub frame: Option<String>,
    pub guilty_frame: Option<String>,
    pub baseline: Rate,
    pub current: Rate,
    pub app_frame: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Rate {
    pub held_ns_per_second: f64,
    pub episodes_per_second: f64,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Change {
        New => "new",
        Worse => "worse",
        Same => "same",
        Better => "better",
        Gone => "gone",
    }
}
