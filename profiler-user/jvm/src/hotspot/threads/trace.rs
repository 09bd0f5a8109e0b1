//! Reads the ids of a thread's current span from OpenTelemetry's context, and no value beside them.
//!
//! The names are those of opentelemetry-java. Its agent has copies of the classes under a prefix.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::hotspot::jdk;
use crate::hotspot::objects::Objects;
use crate::hotspot::vm::Vm;
use crate::model::Trace;

const CONTEXT_CLASS: &str = "io.opentelemetry.context.ArrayBasedContext";
const STORAGE_CLASS: &str = "io.opentelemetry.context.ThreadLocalContextStorage";
const STORAGE_FIELD: &str = "THREAD_LOCAL_STORAGE";
/// `SpanContextKey.KEY`.
const SPAN_KEY: &str = "opentelemetry-trace-span-key";
/// In an `SdkSpan`, and in a `PropagatedSpan`.
const SPAN_CONTEXT_FIELDS: [&str; 2] = ["context", "spanContext"];

const THREAD_LOCAL_LIMIT: u32 = 256;
const CONTEXT_LIMIT: u32 = 128;
const COPY_LIMIT: usize = 64;

/// For each context class, the storage class of the same loader. Finding it reads all that loader's classes.
#[derive(Default)]
pub struct ContextStorages(RefCell<HashMap<u64, Option<u64>>>);

impl Vm {
    /// For the virtual thread on a carrier. The caller checks afterwards that the carrier has not run.
    pub fn mounted_trace(&self, java_thread: u64) -> Option<Trace> {
        let objects = self.objects(&self.memory);
        objects.read_confirmed(|| objects.trace(objects.mounted_thread(java_thread)?))
    }
}

impl Objects<'_> {
    pub fn trace(self, thread: u64) -> Option<Trace> {
        let table = self.path(thread, &[jdk::THREAD_LOCALS, jdk::THREAD_LOCAL_TABLE])?;
        let entries = self.elements_in(table, 0..THREAD_LOCAL_LIMIT, |_| true)?;
        let context = entries
            .into_iter()
            .find_map(|entry| self.current_context(entry))?;

        // Keys and values alternate.
        let pairs = self.named_object(context, "entries")?;
        let is_span_key = |&index: &u32| {
            let name = self
                .element(pairs, index)
                .and_then(|key| self.named_text(key, "name"));
            name.as_deref() == Some(SPAN_KEY)
        };
        let key = (0..self.length(pairs)?.min(CONTEXT_LIMIT))
            .step_by(2)
            .find(is_span_key)?;
        let span = self.element(pairs, key + 1)?;
        let ids = SPAN_CONTEXT_FIELDS
            .iter()
            .find_map(|name| self.named_object(span, name))?;
        Trace::new(
            self.named_text(ids, "traceId")?,
            self.named_text(ids, "spanId")?,
        )
    }

    /// The value of a thread-local entry, if it is the current context. Other thread locals can hold older ones.
    fn current_context(self, entry: u64) -> Option<u64> {
        let context = self.object(entry, jdk::THREAD_LOCAL_VALUE)?;
        let name = self.class_name(context)?;
        let storage_name = format!("{}{STORAGE_CLASS}", name.strip_suffix(CONTEXT_CLASS)?);
        let storage = self.storage_class(self.heap().class(context)?, &storage_name)?;
        let offset = self
            .vm
            .classes
            .reference_field(storage, STORAGE_FIELD, true)?;
        let thread_local = self.object_at(self.mirror(storage)?, offset)?;
        self.heap()
            .same(self.object(entry, jdk::REFERENT)?, thread_local)
            .then_some(context)
    }

    fn storage_class(self, context_class: u64, name: &str) -> Option<u64> {
        let (classes, mut known) = (&self.vm.classes, self.vm.context_storages.0.borrow_mut());
        if known.len() < COPY_LIMIT {
            known
                .entry(context_class)
                .or_insert_with(|| classes.of_same_loader(context_class, name));
        }
        // It may have been unloaded since.
        known
            .get(&context_class)?
            .filter(|&class| classes.recent_name(class).as_deref() == Some(name))
    }

    fn named_object(self, object: u64, field: &str) -> Option<u64> {
        let class = self.heap().class(object)?;
        self.object_at(
            object,
            self.vm.classes.reference_field(class, field, false)?,
        )
    }

    fn named_text(self, object: u64, field: &str) -> Option<String> {
        self.latin1(self.named_object(object, field)?, 64)
    }
}
