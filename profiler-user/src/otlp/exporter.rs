//! Sets up OpenTelemetry's exporter. It reads the headers, the time-out and the compression from
//! `OTEL_EXPORTER_OTLP_*` by itself.

use std::{env, fs};

use hyper::Uri;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{LogExporter, WithExportConfig, WithTonicConfig};

const GRPC_PORT: u16 = 4317;
const LOGS_PATH: &str = "/v1/logs";

/// Each message is one sentence with the fix.
#[derive(Debug, thiserror::Error)]
pub enum OtlpError {
    #[error(
        "pinwatch does not speak the OTLP protocol {0}; set OTEL_EXPORTER_OTLP_PROTOCOL to grpc or http/protobuf"
    )]
    Protocol(String),
    #[error(
        "pinwatch has TLS only for OTLP over gRPC; give the collector's gRPC port, and leave OTEL_EXPORTER_OTLP_PROTOCOL out or set it to grpc"
    )]
    HttpWithTls,
    #[error("cannot read {0}: {1}; set OTEL_EXPORTER_OTLP_{2} to a PEM file")]
    Unreadable(String, std::io::Error, &'static str),
    #[error(
        "cannot export to the collector: {0}; check --otlp-endpoint and the OTEL_EXPORTER_OTLP_* variables"
    )]
    Setup(String),
}

/// It connects only when it has something to send. Call this on the runtime that will use it.
pub fn build(endpoint: &str) -> Result<LogExporter, OtlpError> {
    let failed = |error: &dyn std::error::Error| OtlpError::Setup(error.to_string());
    let url: Uri = endpoint.parse().map_err(|error| failed(&error))?;
    let has_tls = url.scheme_str() == Some("https");
    let is_grpc = match variable("PROTOCOL").as_deref() {
        None => has_tls || url.port_u16() == Some(GRPC_PORT),
        Some("grpc") => true,
        Some("http/protobuf") => false,
        Some(other) => return Err(OtlpError::Protocol(other.into())),
    };
    let builder = LogExporter::builder();
    let exporter = match (is_grpc, has_tls) {
        (true, true) => builder
            .with_tonic()
            .with_tls_config(tls()?)
            .with_endpoint(endpoint)
            .build(),
        (true, false) => builder.with_tonic().with_endpoint(endpoint).build(),
        (false, true) => return Err(OtlpError::HttpWithTls),
        (false, false) => {
            let base = endpoint.trim_end_matches('/').trim_end_matches(LOGS_PATH);
            builder
                .with_http()
                .with_endpoint(format!("{base}{LOGS_PATH}"))
                .build()
        }
    };
    exporter.map_err(|error| failed(&error))
}

fn tls() -> Result<ClientTlsConfig, OtlpError> {
    let file = |name: &'static str| {
        let read = |path: String| {
            fs::read(&path).map_err(|error| OtlpError::Unreadable(path, error, name))
        };
        variable(name).map(read).transpose()
    };
    let config = match file("CERTIFICATE")? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    Ok(match file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?) {
        Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
        None => config,
    })
}

/// The one for logs comes before the general one, and an empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let read = |signal| env::var(format!("OTEL_EXPORTER_OTLP_{signal}{name}")).ok();
    ["LOGS_", ""]
        .into_iter()
        .filter_map(read)
        .find(|value| !value.is_empty())
}
