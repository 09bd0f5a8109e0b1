//! What each log record and its resource say. Names that start with `pinwatch.` are pinwatch's own,
//! and the others are OpenTelemetry's semantic conventions.

use std::time::{Duration, SystemTime};

use opentelemetry::logs::{AnyValue, LogRecord, Logger, Severity};
use opentelemetry::{KeyValue, SpanId, TraceId};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::{SdkLogRecord, SdkLogger};

use crate::analysis::JvmState;
use crate::export::text;
use crate::model::{Deadlock, Episode, Frame, Jvm, Stack, StoredIncident, Trace, Verdict};
use crate::wording::{self, phrases};

/// For a body or a stack. A whole stack can take hundreds of kilobytes.
const TEXT_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct Record {
    pub name: &'static str,
    pub time: SystemTime,
    pub severity: Severity,
    pub body: String,
    pub attributes: Vec<(&'static str, AnyValue)>,
    pub trace: Option<Trace>,
}

impl Record {
    fn new(name: &'static str, time: SystemTime, severity: Severity, body: String) -> Self {
        Self {
            name,
            time,
            severity,
            body: shortened(body),
            attributes: Vec::new(),
            trace: None,
        }
    }

    /// What is unknown has no attribute.
    fn with(mut self, name: &'static str, value: Option<impl Into<AnyValue>>) -> Self {
        self.attributes
            .extend(value.map(|value| (name, value.into())));
        self
    }

    fn with_state(self, is_open: bool) -> Self {
        self.with(
            "pinwatch.state",
            Some(if is_open { "open" } else { "closed" }),
        )
    }

    fn with_duration(self, duration_ns: u64) -> Self {
        self.with("pinwatch.duration_ns", i64::try_from(duration_ns).ok())
    }

    pub fn of_episode(episode: &Episode) -> Self {
        let (stack, thread) = (&episode.stack, episode.virtual_thread.as_ref());
        let place = stack.place();
        let body = format!(
            "A virtual thread {} its carrier for {} in {} ({}).",
            if episode.ending.is_some() {
                "held"
            } else {
                "has held"
            },
            wording::duration(episode.duration_ns),
            wording::full_place(stack.app_frame().or(place).map(Frame::name).as_deref()),
            episode.cause.name(),
        );
        let library = place.and_then(|frame| frame.library.as_ref());
        Self {
            trace: episode.trace.clone(),
            ..Self::new("pinwatch.episode", episode.start_time, Severity::Warn, body)
        }
        .with_state(episode.ending.is_none())
        .with_duration(episode.duration_ns)
        .with("pinwatch.id", Some(episode.id.cast_signed()))
        .with("pinwatch.cause", Some(episode.cause.name()))
        .with("pinwatch.fixed_by_jdk24", episode.fixed_by_jdk24)
        .with("pinwatch.app_frame", stack.app_frame().map(Frame::name))
        .with("pinwatch.library", library.map(|it| it.name.clone()))
        .with("pinwatch.owner", episode.owner.as_ref().map(phrases::info))
        .with(
            "pinwatch.endpoint",
            episode.endpoint.as_ref().map(|it| it.name.clone()),
        )
        .with("thread.id", thread.map(|it| it.id.cast_signed()))
        .with("thread.name", thread.and_then(|it| it.name.clone()))
        .with("code.function.name", place.map(Frame::name))
        .with("code.line.number", place.and_then(|frame| frame.line))
        .with("code.stacktrace", stack_trace(stack))
    }

    /// It has the span of the first of its threads that has one.
    pub fn of_deadlock(deadlock: &Deadlock, now_ns: u64) -> Self {
        let (time, severity) = match deadlock.ended {
            true => (
                SystemTime::UNIX_EPOCH + Duration::from_nanos(now_ns),
                Severity::Info,
            ),
            false => (deadlock.detected_time, Severity::Error),
        };
        Self {
            trace: deadlock.links.iter().find_map(|it| it.waiter.trace.clone()),
            ..Self::new(
                "pinwatch.deadlock",
                time,
                severity,
                text::deadlock(deadlock),
            )
        }
        .with_state(!deadlock.ended)
        .with("pinwatch.id", Some(deadlock.id.cast_signed()))
        .with("pinwatch.kind", Some(deadlock.kind.name()))
        .with("pinwatch.stuck_carriers", Some(deadlock.stuck_carriers))
    }

    /// An open one names the worst site or bottleneck that `state` shows.
    pub fn of_incident(incident: &StoredIncident, state: &JvmState) -> Self {
        let is_open = incident.ending.is_none();
        let (time, severity) = match is_open {
            true => (incident.start_time, Severity::Error),
            false => (incident.end_time(), Severity::Info),
        };
        let diagnosis = is_open.then(|| state.recent_diagnosis(Duration::ZERO));
        let app_frame = diagnosis.and_then(|it| match it.bottlenecks.first() {
            Some(bottleneck) if incident.verdict == Verdict::Bottlenecked => {
                bottleneck.app_frame.clone()
            }
            _ => it
                .sites
                .first()
                .filter(|_| incident.verdict == Verdict::Starved)?
                .app_frame
                .clone(),
        });
        Self::new(
            "pinwatch.incident",
            time,
            severity,
            incident.summary.clone(),
        )
        .with_state(is_open)
        .with_duration(incident.duration_ns)
        .with("pinwatch.verdict", Some(incident.verdict.name()))
        .with("pinwatch.ending", incident.ending.map(|it| it.name()))
        .with("pinwatch.app_frame", app_frame)
    }

    pub fn of_loss(count: u64) -> Self {
        let body = format!("pinwatch could not deliver {count} records to the collector.");
        Self::new("pinwatch.lost", SystemTime::now(), Severity::Warn, body)
            .with("pinwatch.count", Some(count.cast_signed()))
    }

    pub fn into_sdk(self, logger: &SdkLogger) -> SdkLogRecord {
        let mut record = logger.create_log_record();
        record.set_event_name(self.name);
        record.set_timestamp(self.time);
        record.set_observed_timestamp(SystemTime::now());
        record.set_severity_number(self.severity);
        record.set_severity_text(self.severity.name());
        record.set_body(self.body.into());
        record.add_attributes(self.attributes);
        if let Some(trace) = &self.trace
            && let Ok(trace_id) = TraceId::from_hex(&trace.trace_id)
            && let Ok(span_id) = SpanId::from_hex(&trace.span_id)
        {
            record.set_trace_context(trace_id, span_id, None);
        }
        record
    }
}

/// That of the JVM, so that its records lie beside its own telemetry. It includes `OTEL_RESOURCE_ATTRIBUTES`.
pub fn resource(jvm: &Jvm) -> Resource {
    let pod = jvm.pod.as_ref();
    let unit = jvm
        .unit
        .as_deref()
        .and_then(|it| it.strip_suffix(".service"));
    let service = (std::env::var("OTEL_SERVICE_NAME").ok())
        .or(pod.and_then(|it| it.workload.clone()))
        .or(unit.map(str::to_owned))
        .or(jvm.main.clone());
    let texts = [
        ("service.name", service.or(Some("pinwatch".into()))),
        ("host.name", jvm.host.clone()),
        ("process.owner", jvm.user.clone()),
        ("process.runtime.version", jvm.java_version.clone()),
        ("container.id", jvm.container_id.clone()),
        ("k8s.node.name", pod.and(jvm.host.clone())),
        ("k8s.namespace.name", pod.map(|it| it.namespace.clone())),
        ("k8s.pod.name", pod.map(|it| it.name.clone())),
        ("k8s.container.name", pod.map(|it| it.container.clone())),
    ];
    let known = texts
        .into_iter()
        .filter_map(|(name, value)| Some(KeyValue::new(name, value?)));
    let pid = (jvm.pid != 0).then(|| KeyValue::new("process.pid", i64::from(jvm.pid)));
    Resource::builder()
        .with_attributes(known.chain(pid))
        .build()
}

fn stack_trace(stack: &Stack) -> Option<String> {
    let visible = stack.frames.iter().filter(|frame| !frame.hidden);
    let line = |frame| {
        format!(
            "\tat {}{}\n",
            phrases::position(frame),
            phrases::marks(frame)
        )
    };
    Some(shortened(visible.map(line).collect())).filter(|text| !text.is_empty())
}

fn shortened(mut text: String) -> String {
    if text.len() > TEXT_BYTES {
        text.truncate(text.floor_char_boundary(TEXT_BYTES));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
