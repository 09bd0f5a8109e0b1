//! Events to and from the `oneof event` of the three streams.
//!
//! `ReplayHistory` carries every kind of event, so events are converted for it alone. Each of the
//! two live streams lacks one kind, and its payloads are moved to and from those of the replay.

use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::replay_history_response::Event as Payload;
use pinwatch_proto::v1::watch_episodes_response::Event as EpisodesPayload;
use pinwatch_proto::v1::watch_occupancy_response::Event as OccupancyPayload;

use super::field::{FromWire, Malformed, ToWire};
use super::windows::{WindowDecoder, WindowEncoder};
use crate::model::Event;

/// The `oneof event` of a live stream.
pub trait Envelope: Sized {
    /// `None` for the kind of event that this stream does not carry.
    fn from_replayed(payload: Payload) -> Option<Self>;

    fn into_replayed(self) -> Payload;
}

macro_rules! envelopes {
    ($($type:ident: $($carried:ident)+, not $left_out:ident;)+) => {$(
        impl Envelope for $type {
            fn from_replayed(payload: Payload) -> Option<Self> {
                match payload {
                    $(Payload::$carried(message) => Some(Self::$carried(message)),)+
                    Payload::$left_out(_) => None,
                }
            }

            fn into_replayed(self) -> Payload {
                match self {
                    $(Self::$carried(message) => Payload::$carried(message),)+
                }
            }
        }
    )+};
}

envelopes! {
    EpisodesPayload: Attached Detached Episode Deadlock Lost Sampled, not Occupancy;
    OccupancyPayload: Attached Detached Episode Deadlock Lost Occupancy, not Sampled;
}

impl WindowEncoder {
    pub fn encode_replayed(&mut self, event: &Event) -> wire::ReplayHistoryResponse {
        let payload = match event {
            Event::Attached(jvm) => Payload::Attached(jvm.to_wire().into()),
            Event::Detached { pid } => Payload::Detached(wire::Detached { pid: *pid }),
            Event::Episode(episode) => Payload::Episode(episode.to_wire().into()),
            Event::Deadlock(deadlock) => Payload::Deadlock(deadlock.to_wire()),
            Event::Lost(loss) => Payload::Lost(loss.to_wire()),
            Event::Occupancy(window) => Payload::Occupancy(self.window(window).into()),
            Event::Sampled(sampled) => Payload::Sampled(sampled.to_wire()),
        };
        wire::ReplayHistoryResponse {
            event: Some(payload),
        }
    }

    /// `None` for the kind of event that the stream does not carry.
    pub fn encode_live<E: Envelope>(&mut self, event: &Event) -> Option<E> {
        E::from_replayed(self.encode_replayed(event).event?)
    }
}

impl WindowDecoder {
    pub fn decode_replayed(&mut self, payload: Payload) -> Result<Event, Malformed> {
        Ok(match payload {
            Payload::Attached(jvm) => Event::Attached(FromWire::from_wire(*jvm)?),
            Payload::Detached(wire::Detached { pid }) => Event::Detached { pid },
            Payload::Episode(episode) => Event::Episode(FromWire::from_wire(*episode)?),
            Payload::Deadlock(deadlock) => Event::Deadlock(FromWire::from_wire(deadlock)?),
            Payload::Lost(loss) => Event::Lost(FromWire::from_wire(loss)?),
            Payload::Occupancy(window) => Event::Occupancy(self.window(*window)?.into()),
            Payload::Sampled(sampled) => Event::Sampled(FromWire::from_wire(sampled)?),
        })
    }

    pub fn decode_live(&mut self, payload: impl Envelope) -> Result<Event, Malformed> {
        self.decode_replayed(payload.into_replayed())
    }
}

/// For `WatchEpisodes`, which carries no windows and so needs no table of stacks.
impl ToWire for Event {
    type Wire = Option<EpisodesPayload>;

    fn to_wire(&self) -> Self::Wire {
        WindowEncoder::default().encode_live(self)
    }
}
