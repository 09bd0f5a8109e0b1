//! Filters to and from the requests that carry them. An absent field takes its default.
//!
//! Each direction builds a whole struct, so a field that is added to either side does not compile.

use std::time::Duration;

use pinwatch_proto::v1 as wire;

use super::field::{FromWire, Malformed, ToWire};
use crate::model::{Cause, EpisodeOrder, Filter, HistoryFilter, PageRequest};

impl ToWire for Filter {
    type Wire = wire::WatchEpisodesRequest;

    fn to_wire(&self) -> Self::Wire {
        wire::WatchEpisodesRequest {
            pids: self.pids.clone(),
            min_duration: Some(self.min_duration.to_wire()),
            causes: self.causes.to_wire(),
            resume_after: None,
        }
    }
}

impl FromWire for Filter {
    fn from_wire(request: Self::Wire) -> Result<Self, Malformed> {
        let default = Self::default().min_duration;
        Ok(Self {
            pids: request.pids,
            min_duration: request.min_duration.map_or(Ok(default), threshold)?,
            causes: requested_causes(request.causes)?,
            occupancy: false,
        })
    }
}

/// The request has no place for causes, so all are sent.
pub fn occupancy_request(filter: &Filter) -> wire::WatchOccupancyRequest {
    let wants_episodes = filter.min_duration != Duration::MAX;
    wire::WatchOccupancyRequest {
        pids: filter.pids.clone(),
        min_episode_duration: wants_episodes.then(|| filter.min_duration.to_wire()),
    }
}

pub fn occupancy_filter(request: wire::WatchOccupancyRequest) -> Result<Filter, Malformed> {
    let mut filter = Filter::windows(request.pids);
    if let Some(duration) = request.min_episode_duration {
        filter.min_duration =
            Duration::try_from(duration).map_err(|_| Malformed("min_episode_duration"))?;
    }
    Ok(filter)
}

impl ToWire for (HistoryFilter, PageRequest) {
    type Wire = wire::QueryEpisodesRequest;

    fn to_wire(&self) -> Self::Wire {
        let (filter, page) = self;
        wire::QueryEpisodesRequest {
            since: filter.since.to_wire(),
            until: filter.until.to_wire(),
            pids: filter.pids.clone(),
            jvm: filter.jvm.clone(),
            causes: filter.causes.to_wire(),
            frame: filter.frame.clone(),
            min_duration: Some(filter.min_duration.to_wire()),
            order: Some(page.order.to_wire()),
            page_size: page.size,
            page_token: page.token.clone(),
        }
    }
}

impl FromWire for (HistoryFilter, PageRequest) {
    fn from_wire(request: Self::Wire) -> Result<Self, Malformed> {
        let filter = HistoryFilter {
            min_duration: threshold(request.min_duration.unwrap_or_default())?,
            causes: requested_causes(request.causes)?,
            since: FromWire::from_wire(request.since)?,
            until: FromWire::from_wire(request.until)?,
            pids: request.pids,
            frame: request.frame,
            jvm: request.jvm,
        };
        let page = PageRequest {
            order: Option::<EpisodeOrder>::from_wire(request.order)?.unwrap_or_default(),
            size: request.page_size,
            token: request.page_token,
        };
        Ok((filter, page))
    }
}

/// Totals have no threshold, so `min_duration` is left out.
impl ToWire for HistoryFilter {
    type Wire = wire::SummarizeHistoryRequest;

    fn to_wire(&self) -> Self::Wire {
        wire::SummarizeHistoryRequest {
            since: self.since.to_wire(),
            until: self.until.to_wire(),
            pids: self.pids.clone(),
            causes: self.causes.to_wire(),
            frame: self.frame.clone(),
            jvm: self.jvm.clone(),
        }
    }
}

impl FromWire for HistoryFilter {
    fn from_wire(request: Self::Wire) -> Result<Self, Malformed> {
        Ok(Self {
            causes: requested_causes(request.causes)?,
            since: FromWire::from_wire(request.since)?,
            until: FromWire::from_wire(request.until)?,
            pids: request.pids,
            min_duration: Duration::ZERO,
            frame: request.frame,
            jvm: request.jvm,
        })
    }
}

fn threshold(duration: prost_types::Duration) -> Result<Duration, Malformed> {
    duration.try_into().map_err(|_| Malformed("min_duration"))
}

/// Refuses a cause of a newer pinwatch, which would otherwise select the episodes of `unknown`.
fn requested_causes(numbers: Vec<i32>) -> Result<Vec<Cause>, Malformed> {
    let mut causes = Vec::<Cause>::from_wire(numbers.clone())?;
    if causes.to_wire() != numbers {
        return Err(Malformed("cause"));
    }
    // Every event is compared with these, so a request may not make the list long.
    causes.sort_unstable();
    causes.dedup();
    Ok(causes)
}
