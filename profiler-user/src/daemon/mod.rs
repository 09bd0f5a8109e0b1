//! The service: joins the engine to the history, the metrics, OTLP, gRPC and systemd.

pub mod config;
mod local;
mod polling;
mod systemd;

use std::sync::Arc;

use anyhow::Result;
use tokio::task::{JoinSet, spawn_blocking};

use self::config::Config;
pub(crate) use self::local::LocalEngine;
use crate::api::{self, Hub, ServeOptions, Socket, TlsListener};
use crate::engine::{Options, Probing, Scope};
use crate::metrics::{Listener, Metrics};
use crate::model::Event;
use crate::otlp::OtlpSender;
use crate::store::History;

/// Serves until `stop_requested` completes.
pub async fn run(config: Config, stop_requested: impl AsyncFnMut()) -> Result<()> {
    // The listeners come first, so that a second daemon fails before it loads any probe.
    let socket = Socket::bind(&config.socket).await?;
    let scrapes = match config.metrics_listen {
        Some(address) => Some(Listener::bind(address).await?),
        None => None,
    };
    let tcp = match &config.tcp {
        Some(options) => Some(TlsListener::bind(options).await?),
        None => None,
    };

    config.claim_state_dir()?;
    let hub = Hub::default();
    let metrics = scrapes
        .is_some()
        .then(|| Metrics::new(config.metrics_sites));
    let counter = metrics.clone();
    let count_loss = move |count| counter.iter().for_each(|it| it.count_otlp_loss(count));
    let otlp = (config.otlp.as_ref()).map(|options| OtlpSender::start(options, &hub, count_loss));
    let otlp = otlp.transpose()?;
    let store = config.history.clone();
    let history = spawn_blocking(move || History::start(store)).await?;
    let storing = api::feed_history(&hub, history.clone());
    let options = ServeOptions {
        history: Some(history),
        tcp,
    };
    let result = serve(
        config,
        socket,
        scrapes.zip(metrics),
        options,
        hub.clone(),
        stop_requested,
    )
    .await;
    // However serving ended, the store is closed in good order.
    hub.close();
    storing.await?;
    if let Some(otlp) = otlp {
        otlp.finish().await;
    }
    result
}

async fn serve(
    config: Config,
    socket: Socket,
    scrapes: Option<(Listener, Metrics)>,
    options: ServeOptions,
    hub: Hub,
    mut stop_requested: impl AsyncFnMut(),
) -> Result<()> {
    let engine_options = Options {
        probing: Probing::Required,
        scope: Scope::of_pids(config.pids),
        jni_probes: config.jni_probes,
        filters: config.filters,
    };
    let observer = scrapes.as_ref().map(|(_, metrics)| metrics.clone());
    let observe = move |event: &Event| {
        if let Some(metrics) = &observer {
            metrics.observe(event);
        }
    };
    let engine = tokio::select! {
        engine = LocalEngine::start(hub.clone(), engine_options, config.app_packages, observe) => engine?,
        () = stop_requested() => return Ok(()),
    };

    tracing::info!("listening on {}", config.socket.display());
    tracing::info!("keeping history in {}", config.history.directory.display());
    if let Some(tcp) = &options.tcp {
        tracing::info!("listening on {} with mutual TLS", tcp.address);
    }
    let mut tasks = JoinSet::new();
    if let Some((scrapes, metrics)) = scrapes {
        tracing::info!("serving metrics at http://{}/metrics", scrapes.address);
        polling::start(&metrics, engine.clone())?;
        let probed = engine.clone();
        tasks.spawn(scrapes.serve(metrics, Arc::new(move || probed.heartbeat().rounds)));
    }
    let reported = engine.clone();
    tasks.spawn(systemd::report(move || reported.heartbeat()));
    api::serve(socket, hub, engine.clone(), options, async {
        stop_requested().await;
        tracing::info!("stopping");
        tasks.abort_all();
        systemd::report_stopping();
        engine.stop().await;
    })
    .await?;
    Ok(())
}
