use serde::Serialize;

/// The OpenTelemetry span that was current on a thread. Both ids are in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trace {
    pub trace_id: String,
    pub span_id: String,
}

impl Trace {
    /// `None` unless both are valid ids, which zeroes are not (W3C Trace Context).
    pub fn new(trace_id: String, span_id: String) -> Option<Self> {
        let is_id = |id: &str, digits: usize| {
            id.len() == digits
                && id.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
                && id.bytes().any(|it| it != b'0')
        };
        (is_id(&trace_id, 32) && is_id(&span_id, 16)).then_some(Self { trace_id, span_id })
    }
}
