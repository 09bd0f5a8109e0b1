use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::exposition::LABEL_LIMIT;
use super::handle::own_cost;
use super::server::CONNECTION_LIMIT;
use super::state::{JVM_LIMIT, MetricsState};
use super::*;
use crate::model::{Deadlock, Event, Jvm, Loss, LossStage, Occupancy, Queue, samples};

const MANUAL: &str = include_str!("../../../docs/metrics.md");

struct Scene {
    state: MetricsState,
    now: Instant,
    monotonic_ns: u64,
}

impl Scene {
    fn watching(jvm: Jvm) -> Self {
        let (state, now) = (MetricsState::default(), Instant::now());
        let mut scene = Self {
            state,
            now,
            monotonic_ns: 0,
        };
        scene.observe(Event::Attached(jvm.into()));
        scene
    }

    fn observe(&mut self, event: Event) {
        self.state.observe(event, self.now);
    }

    fn pass(&mut self, seconds: u32, window: &Occupancy) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            let window = Occupancy {
                start_monotonic_ns: self.monotonic_ns,
                ..window.clone()
            };
            self.monotonic_ns += window.duration_ns;
            self.observe(Event::Occupancy(window.into()));
        }
    }

    fn text(&self) -> String {
        exposition::render(self.state.clone(), own_cost(), self.now)
    }

    /// Of the first series of this name that has every one of `labels`.
    fn value(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let text = self.text();
        let line = text.lines().find(|line| {
            line.starts_with(&format!("pinwatch_{name}{{"))
                && labels
                    .iter()
                    .all(|label| line.contains(&format!("\"{label}\"")))
        });
        Some(line?.rsplit(' ').next()?.parse().unwrap())
    }

    fn is(&self, verdict: &str) -> bool {
        self.value("verdict", &[verdict]) == Some(1.0)
    }
}

#[test]
fn counters_are_the_sums_of_the_windows() {
    let mut scene = Scene::watching(samples::jvm());
    scene.pass(20, &samples::occupancy());
    let histogram = "episode_duration_seconds_bucket";
    for (name, labels, expected) in [
        ("carrier_seconds_total", &["held"][..], 16.0),
        // The second carrier of the pool is absent from the sample.
        ("carrier_seconds_total", &["idle"], 22.0),
        ("held_seconds_total", &["monitor_held"], 16.0),
        ("held_seconds_total", &["file_io"], 0.0),
        ("episodes_total", &["monitor_held"], 300.0),
        (histogram, &["monitor_held", "0.02"], 0.0),
        (histogram, &["monitor_held", "0.1"], 300.0),
        (histogram, &["monitor_held", "+Inf"], 300.0),
        ("oldest_open_episode_seconds", &[], 0.04),
        ("queue_depth", &[], 0.3),
        ("pool_maximum", &[], 256.0),
    ] {
        assert_eq!(
            scene.value(name, labels),
            Some(expected),
            "{name} {labels:?}"
        );
    }
}

#[test]
fn the_verdict_follows_the_last_seconds_and_is_unknown_without_them() {
    let mut scene = Scene::watching(samples::jvm());
    assert!(scene.is("unknown"));
    let mut starved = samples::occupancy();
    starved.carriers.push(starved.carriers[0].clone());
    starved.queue = Queue {
        nonempty_ns: starved.duration_ns,
        thread_ns: (50 * starved.duration_ns).into(),
        ..starved.queue
    };
    scene.pass(30, &starved);
    assert!(scene.is("starved") && !scene.is("unknown"));
    scene.pass(10, &samples::occupancy());
    assert!(scene.is("pinning"));

    scene.now += Duration::from_secs(10);
    assert!(scene.is("unknown"));
    assert_eq!(scene.value("queue_depth", &[]), None);
    assert_eq!(scene.value("oldest_open_episode_seconds", &[]), None);
}

#[test]
fn a_rest_stays_healthy_until_its_window_is_overdue_and_does_not_hide_what_ends_it() {
    let mut scene = Scene::watching(samples::jvm());
    let mut rest = samples::occupancy();
    rest.duration_ns *= 3600;
    rest.sites.clear();
    rest.carriers.clear();
    rest.lost = 0;
    scene.pass(1, &rest);
    scene.now += Occupancy::LONGEST_REST;
    assert!(scene.is("healthy"));
    scene.now += Duration::from_secs(10);
    assert!(scene.is("unknown"));

    scene.pass(1, &rest);
    scene.pass(1, &samples::occupancy());
    let gauges = scene.state.listed()[0].gauges(scene.now);
    assert_eq!(gauges.queue, samples::occupancy().queue);
}

#[test]
fn a_lost_window_makes_the_verdict_unknown_for_ten_seconds() {
    let mut scene = Scene::watching(samples::jvm());
    let calm = Occupancy {
        carriers: Vec::new(),
        sites: Vec::new(),
        lost: 0,
        ..samples::occupancy()
    };
    scene.pass(10, &calm);
    assert!(scene.is("healthy"));
    scene.observe(Event::Lost(Loss {
        pid: Some(4711),
        stage: LossStage::Client,
        count: 1,
    }));
    assert!(scene.is("unknown"));
    scene.pass(10, &calm);
    assert!(scene.is("unknown"));
    scene.pass(1, &calm);
    assert!(scene.is("healthy"));
}

#[test]
fn a_relabel_keeps_the_counters_and_another_process_starts_at_zero() {
    let mut scene = Scene::watching(samples::jvm());
    scene.pass(20, &samples::occupancy());
    let jvm = Jvm {
        unit: Some("shop.service".into()),
        ..samples::jvm()
    };
    scene.observe(Event::Attached(jvm.clone().into()));
    assert_eq!(scene.value("jvm_info", &["shop.service"]), Some(1.0));
    assert_eq!(
        scene.value("episodes_total", &["monitor_held"]),
        Some(300.0)
    );
    assert!(scene.is("pinning"));

    let start_time = Some(samples::time());
    scene.observe(Event::Attached(Jvm { start_time, ..jvm }.into()));
    assert_eq!(scene.value("episodes_total", &["monitor_held"]), Some(0.0));
    assert_eq!(scene.value("jvms", &["watched"]), Some(1.0));
}

#[test]
fn a_deadlock_shows_until_it_dissolves() {
    let mut scene = Scene::watching(samples::jvm());
    scene.pass(1, &samples::occupancy());
    for (ended, carriers) in [(false, 2.0), (true, 0.0)] {
        let deadlock = Deadlock {
            ended,
            stuck_carriers: 2,
            carriers: 2,
            ..samples::deadlock()
        };
        scene.observe(Event::Deadlock(deadlock.into()));
        assert_eq!(scene.is("deadlocked"), !ended);
        assert_eq!(scene.value("deadlocked_carriers", &[]), Some(carriers));
    }
}

#[test]
fn a_jvms_series_go_when_it_ends_and_the_losses_stay() {
    let mut scene = Scene::watching(samples::jvm());
    scene.observe(Event::Lost(Loss {
        pid: Some(4711),
        stage: LossStage::Kernel,
        count: 7,
    }));
    scene.observe(Event::Detached { pid: 4711 });
    assert!(!scene.text().contains("pid="));
    assert_eq!(scene.value("lost_records_total", &["kernel"]), Some(7.0));
}

#[test]
fn an_idle_jvm_stays_bottlenecked_between_its_long_windows() {
    let mut scene = Scene::watching(samples::jvm());
    let mut stalls = samples::stalls();
    stalls.bottlenecks.truncate(1);
    stalls.behind_cycles = 0;
    let (kind, waiting) = (
        stalls.bottlenecks[0].kind.name(),
        stalls.bottlenecks[0].waiting,
    );
    let gauge = |scene: &Scene| scene.value("bottleneck_waiting_threads", &[kind]);
    assert_eq!(gauge(&scene), None);
    let mut window = Occupancy {
        duration_ns: 30_000 * samples::MILLISECOND,
        carriers: Vec::new(),
        sites: Vec::new(),
        queue: Queue::default(),
        stalls: Some(stalls.into()),
        ..samples::occupancy()
    };
    window.queue.observed_ns = window.duration_ns;
    scene.pass(1, &window);
    scene.now += Duration::from_secs(29);
    assert!(scene.is("bottlenecked"));
    assert_eq!(gauge(&scene), Some(waiting as f64));
    window.stalls = None;
    scene.pass(1, &window);
    assert!(!scene.is("bottlenecked"));
    assert_eq!(gauge(&scene), Some(0.0));
}

#[test]
fn a_deadlock_that_holds_no_carrier_shows_in_the_verdict_and_its_threads() {
    let mut scene = Scene::watching(samples::jvm());
    scene.pass(1, &samples::occupancy());
    assert_eq!(scene.value("deadlocked_threads", &[]), Some(0.0));
    let deadlock = Deadlock {
        stuck_carriers: 0,
        ..samples::deadlock()
    };
    scene.observe(Event::Deadlock(deadlock.into()));
    assert!(scene.is("deadlocked"));
    assert_eq!(scene.value("deadlocked_carriers", &[]), Some(0.0));
    assert!(scene.value("deadlocked_threads", &[]) > Some(0.0));
    let series = scene.text().matches("pid=").count();
    assert!(
        MANUAL.contains(&format!("| Series for each JVM | {} |", series + 1)),
        "{series}, and the count of threads"
    );
}

#[test]
fn labels_are_bounded_in_length_and_number_and_stay_text() {
    let main = format!("{}\"}} 1\nforged\\\x1b", "é".repeat(5000));
    let mut scene = Scene::watching(Jvm {
        main: Some(main),
        ..samples::jvm()
    });
    let text = scene.text();
    assert!(text.contains(r#"é\"} 1\\u000aforged\\\\u001b""#), "{text}");
    assert!(!text.contains(&"é".repeat(LABEL_LIMIT)));

    scene.now += Duration::from_secs(1);
    for pid in 1..=JVM_LIMIT as u32 + 4 {
        scene.observe(Event::Attached(
            Jvm {
                pid,
                ..samples::jvm()
            }
            .into(),
        ));
    }
    let listed = scene.state.listed();
    assert_eq!((listed.len(), listed[0].state.jvm.pid), (JVM_LIMIT, 4711));
    assert_eq!(scene.value("jvms", &["omitted"]), Some(5.0));
}

#[test]
fn the_manual_lists_every_metric() {
    let mut scene = Scene::watching(samples::jvm());
    scene.state.labelled_sites = 1;
    let text = scene.text();
    let descriptors = text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let served: Vec<_> = descriptors
        .filter_map(|line| line.split(' ').next())
        .collect();
    let rows = MANUAL
        .lines()
        .filter(|line| line.starts_with("| `pinwatch_"));
    let listed: Vec<_> = rows.filter_map(|line| line.split('`').nth(1)).collect();
    assert_eq!(listed, served);
}

fn exchange(address: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    write!(stream, "{request} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[tokio::test]
async fn silent_clients_are_dropped_and_the_next_is_served() {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
    let address = listener.address;
    assert!(Listener::bind(address).await.is_err());
    tokio::spawn(listener.serve(Metrics::new(0), std::sync::Arc::new(|| 0)));
    let client = move || {
        let connect = |_| TcpStream::connect(address).unwrap();
        let _silent: Vec<_> = (0..CONNECTION_LIMIT).map(connect).collect();
        let answer = exchange(address, "GET /metrics");
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("pinwatch_build_info"));
        assert!(exchange(address, "GET /").starts_with("HTTP/1.1 404"));
        assert!(exchange(address, "POST /metrics").starts_with("HTTP/1.1 405"));
    };
    tokio::task::spawn_blocking(client).await.unwrap();
}
