//! Answers `GET /metrics` and `GET /healthz`, within limits that keep a client from costing the daemon much.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::exposition::TEXT_FORMAT;
use super::handle::Metrics;

/// Further clients wait in the kernel's queue.
pub(super) const CONNECTION_LIMIT: usize = 16;
const REQUEST_TIME: Duration = Duration::from_secs(2);
const CONNECTION_TIME: Duration = Duration::from_secs(10);
const REQUEST_BYTES: usize = 16 << 10;
/// After each scrape, so that a flood of them takes only a part of one CPU.
const REST: Duration = Duration::from_millis(50);

/// The engine's count of rounds rises at least twice a second, so this leaves room for a throttled CPU.
const HEALTH_TIME: Duration = Duration::from_secs(3);

/// Reads a number that rises for as long as the engine works.
pub type EngineRounds = Arc<dyn Fn() -> u64 + Send + Sync>;

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot serve metrics on {0}: {1}; give --metrics-listen a free port on this host")]
pub struct ListenError(SocketAddr, io::Error);

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<Self, ListenError> {
        let failed = |error| ListenError(address, error);
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        Ok(Self { socket, address })
    }

    /// Serves until it is dropped.
    pub async fn serve(self, metrics: Metrics, rounds: EngineRounds) {
        let metrics = Arc::new(Mutex::new(metrics));
        let mut connections = JoinSet::new();
        loop {
            if connections.len() == CONNECTION_LIMIT {
                connections.join_next().await;
            }
            match self.socket.accept().await {
                Ok((stream, _)) => drop(connections.spawn(serve_connection(
                    stream,
                    metrics.clone(),
                    rounds.clone(),
                ))),
                // Descriptors may have run out, which trying again at once does not mend.
                Err(error) => {
                    tracing::warn!("cannot accept a scrape: {error}");
                    sleep(REQUEST_TIME).await;
                }
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, metrics: Arc<Mutex<Metrics>>, rounds: EngineRounds) {
    let service = service_fn(|request: Request<_>| {
        answer(request.map(drop), metrics.clone(), rounds.clone())
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = timeout(CONNECTION_TIME, connection).await {
        tracing::debug!("a scrape failed: {error}");
    }
}

async fn answer(
    request: Request<()>,
    metrics: Arc<Mutex<Metrics>>,
    rounds: EngineRounds,
) -> Result<Response<String>, Infallible> {
    let (status, body) = if request.uri().path() == "/healthz" {
        health(rounds).await
    } else if request.uri().path() != "/metrics" {
        (StatusCode::NOT_FOUND, "try /metrics\n".into())
    } else if !matches!(*request.method(), Method::GET | Method::HEAD) {
        (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
    } else {
        let turn = metrics.lock_owned().await;
        let metrics = turn.clone();
        let rendered = spawn_blocking(move || metrics.render()).await;
        tokio::spawn(async move {
            sleep(REST).await;
            drop(turn);
        });
        match rendered {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(TEXT_FORMAT));
    headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    Ok(response)
}

async fn health(rounds: EngineRounds) -> (StatusCode, String) {
    let before = rounds();
    let rises = async {
        while rounds() == before {
            sleep(REST).await;
        }
    };
    match timeout(HEALTH_TIME, rises).await {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the probes' records are not being read\n".into(),
        ),
    }
}
