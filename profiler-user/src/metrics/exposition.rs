//! Writes the sums in Prometheus's text format.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::time::{Duration, Instant};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::sites::SiteSeries;
use super::state::{Gauges, JvmMetrics, MetricsState, OTLP_STAGE};
use crate::analysis::{JvmState, stable_name};
use crate::model::{BottleneckKind, Cause, LossStage, SiteTotal, Verdict};
use crate::wording::escape;

pub(super) const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
/// In characters.
pub(super) const LABEL_LIMIT: usize = 128;

/// The upper bounds of the histograms, which have one more bucket for the rest.
const BOUNDS_MS: [u64; 8] = [1, 5, 20, 100, 250, 1000, 5000, 30_000];

/// Stands for all sites without a series. No method has this name, as it lacks a class.
const OTHER_FRAME: &str = "other";

type Labels = Vec<(&'static str, String)>;

/// What the daemon's own process has used.
#[derive(Clone, Copy, Debug)]
pub(super) struct DaemonCost {
    pub cpu: Duration,
    pub resident_bytes: u64,
}

pub(super) fn render(state: MetricsState, cost: Option<DaemonCost>, now: Instant) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(ScrapeCollector { state, cost, now }));
    let mut text = String::new();
    encode_registry(&mut text, &registry).expect("a string takes any text");
    text
}

#[derive(Debug)]
struct ScrapeCollector {
    state: MetricsState,
    cost: Option<DaemonCost>,
    now: Instant,
}

impl Collector for ScrapeCollector {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let row = |metrics| JvmSeries::new(metrics, self.now);
        let rows: Vec<JvmSeries> = self.state.listed().into_iter().map(row).collect();
        let mut exposition = Exposition {
            encoder,
            rows: &rows,
        };
        exposition.identities()?;
        exposition.carriers()?;
        exposition.episodes()?;
        exposition.scheduler()?;
        exposition.findings()?;
        if self.state.labelled_sites != 0 {
            exposition.code(self.state.labelled_sites)?;
        }
        exposition.own(&self.state, self.cost)
    }
}

/// One JVM.
struct JvmSeries<'a> {
    state: &'a JvmState,
    sites: &'a SiteSeries,
    gauges: Gauges,
    labels: Labels,
}

impl<'a> JvmSeries<'a> {
    fn new(metrics: &'a JvmMetrics, now: Instant) -> Self {
        let jvm = &metrics.state.jvm;
        let mut labels = vec![("pid", jvm.pid.to_string()), ("main", label(&jvm.main))];
        if let Some(pod) = &jvm.pod {
            let names = [
                ("namespace", &pod.namespace),
                ("pod", &pod.name),
                ("container", &pod.container),
            ];
            labels.extend(names.map(|(name, value)| (name, label(&Some(value.clone())))));
            labels.push(("workload", label(&pod.workload)));
        }
        Self {
            sites: &metrics.sites,
            state: &metrics.state,
            gauges: metrics.gauges(now),
            labels,
        }
    }

    fn with(&self, name: &'static str, value: &str) -> Labels {
        [self.labels.as_slice(), &[(name, value.to_owned())]].concat()
    }

    fn sites(&self, cause: Cause) -> impl Iterator<Item = &SiteTotal> {
        let sites = self.state.totals.site_totals();
        sites.filter(move |total| total.site.cause == cause)
    }
}

struct Exposition<'a, 'b> {
    encoder: DescriptorEncoder<'a>,
    rows: &'b [JvmSeries<'b>],
}

impl Exposition<'_, '_> {
    fn identities(&mut self) -> fmt::Result {
        let series = self.rows.iter().map(|row| {
            let jvm = &row.state.jvm;
            let more = [
                ("java_version", label(&jvm.java_version)),
                ("user", label(&jvm.user)),
                ("unit", label(&jvm.unit)),
                ("container_id", label(&jvm.container_id)),
            ];
            ([row.labels.as_slice(), &more].concat(), 1.0)
        });
        let help = "A watched JVM, with its labels.";
        self.family("pinwatch_jvm_info", help, series)
    }

    fn carriers(&mut self) -> fmt::Result {
        let series = self.rows.iter().flat_map(|row| {
            let states = row.state.totals.time.by_state();
            states.map(|(state, ns)| (row.with("state", state.name()), seconds(ns)))
        });
        let help = "Wall time of the carriers that could work, by what they were doing.";
        self.family("pinwatch_carrier_seconds_total", help, series)?;
        let help = "Time for which virtual threads held carriers.";
        self.by_cause("pinwatch_held_seconds_total", help, |row, cause| {
            let held_ns = row.state.totals.time.held_ns.get(&cause);
            seconds(held_ns.copied().unwrap_or(0))
        })
    }

    fn episodes(&mut self) -> fmt::Result {
        let help = "Episodes that have begun.";
        self.by_cause("pinwatch_episodes_total", help, |row, cause| {
            row.sites(cause).map(|total| total.started).sum::<u64>() as f64
        })?;

        let series = self.rows.iter().flat_map(|row| {
            Cause::ALL.iter().map(move |&cause| {
                let durations = row.sites(cause).flat_map(|total| total.durations.buckets());
                (row.with("cause", cause.name()), durations)
            })
        });
        let help = "Durations of the episodes that have ended.";
        self.histogram("pinwatch_episode_duration_seconds", help, series)?;

        let help = "Age of the oldest episode that is open, or 0.";
        self.by_jvm("pinwatch_oldest_open_episode_seconds", help, |row| {
            row.gauges.oldest_open_ns.map(seconds)
        })?;
        let help = "Short holds that were counted without a stack.";
        self.by_jvm("pinwatch_uncaptured_holds_total", help, |row| {
            Some(row.state.totals.uncaptured as f64)
        })
    }

    fn scheduler(&mut self) -> fmt::Result {
        let help = "Virtual threads that were runnable and had no carrier, as a mean over 10 s.";
        self.by_jvm("pinwatch_queue_depth", help, |row| row.gauges.queue.mean())?;
        let series = self.rows.iter().map(|row| {
            (
                row.labels.clone(),
                row.state.totals.carrier_waits.ended.buckets(),
            )
        });
        let help = "How long runnable virtual threads waited for a carrier.";
        self.histogram("pinwatch_carrier_wait_seconds", help, series)?;
        let help = "Age of the oldest wait for a carrier that has not ended, or 0.";
        self.by_jvm("pinwatch_oldest_carrier_wait_seconds", help, |row| {
            row.gauges.oldest_queued_ns.map(seconds)
        })?;
        let pool = |row: &JvmSeries| row.state.totals.pool;
        let help = "Carriers that exist.";
        self.by_jvm("pinwatch_pool_size", help, |row| {
            Some(pool(row)?.size.into())
        })?;
        let help = "Carriers that the scheduler keeps active.";
        self.by_jvm("pinwatch_pool_parallelism", help, |row| {
            Some(pool(row)?.parallelism.into())
        })?;
        let help = "Carriers that the scheduler may start.";
        self.by_jvm("pinwatch_pool_maximum", help, |row| {
            Some(pool(row)?.maximum.into())
        })?;
        let help = "Virtual threads that have started and not ended.";
        self.by_jvm("pinwatch_virtual_threads", help, |row| {
            row.gauges.virtual_threads.map(|count| count as f64)
        })
    }

    fn findings(&mut self) -> fmt::Result {
        let series = self.rows.iter().flat_map(|row| {
            Verdict::ALL.iter().map(move |&verdict| {
                let holds = verdict == row.gauges.verdict;
                (row.with("verdict", verdict.name()), holds.into())
            })
        });
        let help = "1 for the verdict on the last 10 s, and 0 for the others.";
        self.family("pinwatch_verdict", help, series)?;
        let help = "Carriers that a deadlock holds, or 0.";
        self.by_jvm("pinwatch_deadlocked_carriers", help, |row| {
            let deadlock = row.state.deadlock.as_ref();
            Some(deadlock.map_or(0.0, |deadlock| deadlock.stuck_carriers.into()))
        })?;
        let help = "Threads that are known to be in a deadlock or to wait behind it, or 0.";
        self.by_jvm("pinwatch_deadlocked_threads", help, |row| {
            let Some(deadlock) = &row.state.deadlock else {
                return Some(0.0);
            };
            let waiters: HashSet<_> = deadlock
                .links
                .iter()
                .map(|it| it.waiter.thread.id)
                .collect();
            let behind = row.gauges.stalls.as_ref().map_or(0, |it| it.behind_cycles);
            Some(behind.max(waiters.len() as u64) as f64)
        })?;
        let known = self
            .rows
            .iter()
            .filter_map(|row| Some((row, row.gauges.stalls.as_ref()?)));
        let series = known.flat_map(|(row, stalls)| {
            // Only a newer pinwatch's records have an unknown kind.
            let kinds = BottleneckKind::ALL
                .iter()
                .filter(|kind| **kind != BottleneckKind::Unknown);
            kinds.map(move |&kind| {
                let of_kind = stalls.bottlenecks.iter().filter(|it| it.kind == kind);
                let waiting: u64 = of_kind.map(|it| it.waiting).sum();
                (row.with("kind", kind.name()), waiting as f64)
            })
        });
        let help = "Threads that wait in bottlenecks, by what they wait for.";
        self.family("pinwatch_bottleneck_waiting_threads", help, series)
    }

    /// The series that name code. Their number for each JVM is at most `limit`, and one for the rest.
    fn code(&mut self, limit: usize) -> fmt::Result {
        let series = self.rows.iter().flat_map(|row| {
            let labelled = row.sites.labelled().map(|(site, held_ns)| {
                let more = [
                    ("cause", site.cause.name().into()),
                    ("frame", label(&site.frame)),
                    ("app_frame", label(&site.app_frame)),
                    ("library", label(&site.library)),
                    (
                        "fixed_by_jdk24",
                        label(&site.fixed_by_jdk24.map(|it| it.to_string())),
                    ),
                ];
                ([row.labels.as_slice(), &more].concat(), seconds(held_ns))
            });
            summed(labelled.chain([(row.with("frame", OTHER_FRAME), seconds(row.sites.other_ns))]))
        });
        let help = "Time for which virtual threads held carriers, at the worst sites.";
        self.family("pinwatch_site_held_seconds_total", help, series)?;

        let series = self.rows.iter().flat_map(|row| {
            let bottlenecks = row.gauges.stalls.iter().flat_map(|it| &it.bottlenecks);
            summed(bottlenecks.enumerate().map(|(position, bottleneck)| {
                let name = |frame: &Option<String>| label(&frame.as_deref().map(stable_name));
                let more = [
                    ("kind", bottleneck.kind.name().into()),
                    ("frame", name(&bottleneck.frame)),
                    ("app_frame", name(&bottleneck.app_frame)),
                ];
                let labels = match position < limit {
                    true => [row.labels.as_slice(), &more].concat(),
                    false => row.with("frame", OTHER_FRAME),
                };
                (labels, bottleneck.waiting as f64)
            }))
        });
        let help = "Threads that wait in the worst bottlenecks.";
        self.family("pinwatch_site_waiting_threads", help, series)
    }

    fn own(&mut self, state: &MetricsState, cost: Option<DaemonCost>) -> fmt::Result {
        let one = |name, value: &str| vec![(name, value.to_owned())];
        let series = [(one("version", env!("CARGO_PKG_VERSION")), 1.0)];
        self.family("pinwatch_build_info", "The daemon's version.", series)?;

        let counts = [
            ("watched", Some(self.rows.len())),
            ("omitted", Some(state.jvms.values().len() - self.rows.len())),
            ("refused", state.refused),
            ("filtered", state.filtered),
        ];
        let series = counts
            .into_iter()
            .filter_map(|(state, count)| Some((one("state", state), count? as f64)));
        let help = "JVMs in the daemon's scope.";
        self.family("pinwatch_jvms", help, series)?;

        // A client's own losses are reported to that client, and do not affect the daemon's view.
        let series = [
            LossStage::Kernel.name(),
            LossStage::Decoder.name(),
            OTLP_STAGE,
        ]
        .map(|stage| {
            let count = state.lost.get(stage).copied().unwrap_or(0);
            (one("stage", stage), count as f64)
        });
        let help = "Records that pinwatch dropped.";
        self.family("pinwatch_lost_records_total", help, series)?;

        let Some(cost) = cost else { return Ok(()) };
        let series = [(Vec::new(), cost.cpu.as_secs_f64())];
        let help = "CPU time of the daemon, without that of the probes.";
        self.family("pinwatch_cpu_seconds_total", help, series)?;
        let series = [(Vec::new(), cost.resident_bytes as f64)];
        let help = "Resident memory of the daemon.";
        self.family("pinwatch_resident_memory_bytes", help, series)
    }

    /// A JVM whose value is unknown has no series.
    fn by_jvm(
        &mut self,
        name: &str,
        help: &str,
        value: impl Fn(&JvmSeries) -> Option<f64>,
    ) -> fmt::Result {
        let series = |row: &JvmSeries| Some((row.labels.clone(), value(row)?));
        self.family(name, help, self.rows.iter().filter_map(series))
    }

    /// Every cause has a series from the start, since Prometheus's `rate` misses a new series' first rise.
    fn by_cause(
        &mut self,
        name: &str,
        help: &str,
        value: fn(&JvmSeries, Cause) -> f64,
    ) -> fmt::Result {
        let series = self.rows.iter().flat_map(|row| {
            let series = move |&cause: &Cause| (row.with("cause", cause.name()), value(row, cause));
            Cause::ALL.iter().map(series)
        });
        self.family(name, help, series)
    }

    /// Each series is its durations, with their counts.
    fn histogram(
        &mut self,
        name: &str,
        help: &str,
        series: impl Iterator<Item = (Labels, impl Iterator<Item = (u64, u64)>)>,
    ) -> fmt::Result {
        let mut family = self
            .encoder
            .encode_descriptor(name, help, None, Histogram)?;
        for (labels, durations) in series {
            let (mut counts, mut sum) = ([0; BOUNDS_MS.len() + 1], 0.0);
            for (duration_ns, count) in durations {
                counts[BOUNDS_MS.partition_point(|bound| bound * 1_000_000 < duration_ns)] += count;
                sum += duration_ns as f64 * count as f64;
            }
            let bounds = BOUNDS_MS
                .iter()
                .map(|&bound| bound as f64 / 1e3)
                .chain([f64::INFINITY]);
            let buckets: Vec<_> = bounds.zip(counts).collect();
            family
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum / 1e9, counts.iter().sum(), &buckets, None)?;
        }
        Ok(())
    }

    /// By Prometheus's convention, the names of counters, and only those, end in `_total`.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let is_counter = name.ends_with("_total");
        let kind = if is_counter { Counter } else { Gauge };
        let mut family = self.encoder.encode_descriptor(name, help, None, kind)?;
        // The library's counters have `_total` on their samples alone, as OpenMetrics wants. This
        // format, which every scraper and promtool read, wants it in the descriptor too.
        for (labels, value) in series {
            family.encode_family(&labels)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

/// Adds up the series whose labels are the same, as those of long names can be once they are cut.
fn summed(series: impl Iterator<Item = (Labels, f64)>) -> BTreeMap<Labels, f64> {
    let mut sums = BTreeMap::new();
    series.for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
    sums
}

/// Keeps the end, which is what tells long class names and paths apart.
fn label(text: &Option<String>) -> String {
    let text = escape(text.as_deref().unwrap_or_default());
    let excess = text.chars().count().saturating_sub(LABEL_LIMIT);
    text.chars().skip(excess).collect()
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
