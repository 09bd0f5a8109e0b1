//! Connects to a daemon, and makes its calls.

use std::error::Error;
use std::future::ready;
use std::path::Path;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, TryStreamExt};
use pinwatch_proto::v1 as wire;
use pinwatch_proto::v1::pinwatch_service_client::PinwatchServiceClient;
use pinwatch_proto::v1::pinwatch_service_server::SERVICE_NAME;
use tokio::time::timeout;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::error::{ClientError, answer, connect_error, malformed, receive};
use crate::api::mailbox::Delivery;
use crate::api::tls::ClientIdentity;
use crate::convert::{self, FromWire, Malformed, ToWire, WindowDecoder};
use crate::model::{
    Census, EpisodePage, Event, Filter, HistoryFilter, HistorySummary, Jvm, PageRequest,
};

/// A deadlock carries the stacks of hundreds of threads, which can pass gRPC's usual 4 MB.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Clones share one connection.
#[derive(Clone)]
pub struct Client {
    service: PinwatchServiceClient<Channel>,
    address: String,
}

/// The JVMs that a daemon knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub jvms: Vec<Jvm>,
    /// The processes that the daemon is limited to. Empty when it covers the whole host.
    pub scope_pids: Vec<u32>,
}

impl Client {
    /// Succeeds once a daemon has answered, which it must do within `patience`.
    pub async fn connect(path: &Path, patience: Duration) -> Result<Self, ClientError> {
        let address = path.display().to_string();
        if path.to_str().is_none() {
            return Err(ClientError::Failed(address, "the path is not UTF-8".into()));
        }
        let endpoint = Endpoint::from_shared(format!("unix://{address}"));
        let endpoint = endpoint.map_err(|error| connect_error(&address, &error))?;
        Self::open(endpoint, address, patience).await
    }

    /// Like [`Self::connect`], to `https://host:port`.
    pub async fn connect_tls(
        url: &str,
        identity: &ClientIdentity,
        patience: Duration,
    ) -> Result<Self, ClientError> {
        let result = Self::open(identity.endpoint(url)?, url.into(), patience).await;
        result.map_err(|error| match error {
            ClientError::Failed(url, why) => ClientError::Handshake(url, why),
            error => error,
        })
    }

    async fn open(
        endpoint: Endpoint,
        address: String,
        patience: Duration,
    ) -> Result<Self, ClientError> {
        let channel = timeout(patience, greet(&address, endpoint))
            .await
            .map_err(|_| ClientError::Silent(address.clone()))??;
        let service =
            PinwatchServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { service, address })
    }

    pub async fn list_jvms(&mut self) -> Result<Listing, ClientError> {
        let call = self.service.list_jvms(wire::ListJvmsRequest {});
        let response = answer(&self.address, call).await?;
        Ok(Listing {
            jvms: Vec::from_wire(response.jvms).map_err(|error| malformed(&self.address, error))?,
            scope_pids: response.scope_pids,
        })
    }

    /// Fails with [`ClientError::Rejected`] if one of the filter's processes cannot be watched.
    pub async fn watch(&mut self, filter: &Filter) -> Result<EventStream, ClientError> {
        let mut decoder = WindowDecoder::default();
        let delivery =
            |sequence, event: Result<_, _>| event.map(|event| Delivery { sequence, event });
        if filter.occupancy {
            let request = convert::occupancy_request(filter);
            let responses = answer(&self.address, self.service.watch_occupancy(request)).await?;
            Ok(self.decode(responses, move |it| {
                Some(delivery(it.sequence, decoder.decode_live(it.event?)))
            }))
        } else {
            let call = self.service.watch_episodes(filter.to_wire());
            let responses = answer(&self.address, call).await?;
            Ok(self.decode(responses, move |it| {
                Some(delivery(it.sequence, decoder.decode_live(it.event?)))
            }))
        }
    }

    pub async fn census(&mut self, pid: u32) -> Result<Census, ClientError> {
        let request = wire::ListThreadsRequest { pids: vec![pid] };
        let mut response = answer(&self.address, self.service.list_threads(request)).await?;
        convert::required(response.censuses.pop(), "census")
            .map_err(|error| malformed(&self.address, error))
    }

    pub async fn episodes(
        &mut self,
        filter: &HistoryFilter,
        page: &PageRequest,
    ) -> Result<EpisodePage, ClientError> {
        let request = (filter.clone(), page.clone()).to_wire();
        let response = answer(&self.address, self.service.query_episodes(request)).await?;
        let episodes = Vec::from_wire(response.episodes);
        Ok(EpisodePage {
            episodes: episodes.map_err(|error| malformed(&self.address, error))?,
            next_token: response.next_page_token,
        })
    }

    pub async fn summarize(
        &mut self,
        filter: &HistoryFilter,
    ) -> Result<HistorySummary, ClientError> {
        let call = self.service.summarize_history(filter.to_wire());
        HistorySummary::from_wire(answer(&self.address, call).await?)
            .map_err(|error| malformed(&self.address, error))
    }

    /// Only the filter's range and JVMs apply.
    pub async fn replay(
        &mut self,
        filter: &HistoryFilter,
    ) -> Result<EventStream<Event>, ClientError> {
        let call = self.service.replay_history(wire::ReplayHistoryRequest {
            since: filter.since.to_wire(),
            until: filter.until.to_wire(),
            pids: filter.pids.clone(),
            jvm: filter.jvm.clone(),
        });
        let responses = answer(&self.address, call).await?;
        let mut decoder = WindowDecoder::default();
        Ok(self.decode(responses, move |it| {
            Some(decoder.decode_replayed(it.event?))
        }))
    }

    /// Skips the responses for which `decode` gives `None`: a newer daemon may send kinds of event
    /// that this version does not know.
    fn decode<R: Send + 'static, T: Send + 'static>(
        &self,
        responses: Streaming<R>,
        mut decode: impl FnMut(R) -> Option<Result<T, Malformed>> + Send + 'static,
    ) -> EventStream<T> {
        let address = self.address.clone();
        let start = (address.clone(), responses);
        let received = stream::try_unfold(start, |(address, mut responses)| async move {
            let response = receive(&address, &mut responses).await?;
            Ok(response.map(|response| (response, (address, responses))))
        });
        EventStream(Box::pin(received.try_filter_map(move |response| {
            let decoded = decode(response).transpose();
            ready(decoded.map_err(|error| malformed(&address, error)))
        })))
    }
}

/// A daemon's events, live or stored.
pub struct EventStream<T = Delivery>(BoxStream<'static, Result<T, ClientError>>);

impl<T> EventStream<T> {
    /// The next event, or `None` if the daemon ended the stream cleanly. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<T>, ClientError> {
        self.0.try_next().await
    }
}

/// The kernel accepts connections for a daemon that hangs, so only an answer proves one alive.
async fn greet(address: &str, endpoint: Endpoint) -> Result<Channel, ClientError> {
    let channel = endpoint.connect().await;
    let channel = channel.map_err(|error| connect_error(address, &error))?;
    HealthClient::new(channel.clone())
        .check(HealthCheckRequest {
            service: SERVICE_NAME.into(),
        })
        .await
        .map_err(|status| match status.source() {
            Some(_) => ClientError::Failed(address.into(), "it closed the connection".into()),
            None => ClientError::Failed(address.into(), status.message().into()),
        })?;
    Ok(channel)
}
