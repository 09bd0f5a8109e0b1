//! A real Prometheus, the shipped rules and the shipped dashboard, against two daemons.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::jdk;
use crate::harness::jvm::{CARRIERS, Jvm, Launch};
use crate::harness::process::{self, Process};
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::time::{patience, wait_until};

const VARIABLE: &str = "PINWATCH_TEST_PROMETHEUS";

fn tool(name: &str) -> PathBuf {
    let folder = env::var_os(VARIABLE)
        .unwrap_or_else(|| panic!("set {VARIABLE} to the folder of prometheus and promtool"));
    Path::new(&folder).join(name)
}

fn shipped(name: &str) -> PathBuf {
    Path::new("../docs/monitoring")
        .join(name)
        .canonicalize()
        .unwrap()
}

fn free_addresses<const N: usize>() -> [String; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().to_string())
}

/// The body, or `None` until the server is ready.
fn get(address: &str, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(patience())).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    assert!(!head.contains(" 400 "), "{body}");
    head.contains(" 200 ").then(|| body.to_owned())
}

fn query(prometheus: &str, expression: &str) -> Vec<Value> {
    let encoded: String = expression
        .bytes()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let body = get(prometheus, &format!("/api/v1/query?query={encoded}"));
    body.map_or(Vec::new(), |body| {
        let answer: Value = serde_json::from_str(&body).unwrap();
        answer["data"]["result"].as_array().unwrap().clone()
    })
}

fn start_daemon(jvm: &Jvm, folder: &Path, address: &str) -> Process {
    let config = folder.join(format!("{}.toml", jvm.pid));
    fs::write(
        &config,
        format!(
            "pid = [{}]\nmetrics-listen = '{address}'\nmetrics-sites = 5",
            jvm.pid
        ),
    )
    .unwrap();
    let mut command = sandbox::without_daemon(*PINWATCH);
    command.args(["daemon", "--config"]).arg(&config);
    command.arg("--socket").arg(config.with_extension("sock"));
    let mut daemon = Process::spawn(&mut command);
    wait_until("the daemon serves metrics", || {
        assert!(daemon.is_running(), "the daemon ended");
        get(address, "/metrics").is_some()
    });
    daemon
}

fn start_prometheus(folder: &Path, address: &str, targets: [&str; 2]) -> Process {
    // JSON is YAML too.
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [shipped("alerts.yml")],
        "scrape_configs": [{"job_name": "pinwatch", "static_configs": [{"targets": targets}]}],
    });
    fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = sandbox::supervised(tool("prometheus"));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.args(["--web.listen-address", address]);
    Process::spawn(command.current_dir(folder))
}

/// Every panel's and variable's query, as Grafana sends it with "All" chosen.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_slice(&fs::read(shipped("dashboard.json")).unwrap()).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let targets = list(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| list(&panel["targets"]));
    let panels = targets.map(|target| target["expr"].as_str().unwrap().to_owned());
    let variables = list(&dashboard["templating"]["list"])
        .into_iter()
        .filter_map(|variable| {
            let call = variable["query"].as_str()?.strip_prefix("label_values(")?;
            Some(call.rsplit_once(", ")?.0.to_owned())
        });
    let fill = |query: String| {
        let query = query.replace("$__rate_interval", "1m");
        query.replace("$instance", ".*").replace("$main", ".*")
    };
    panels.chain(variables).map(fill).collect()
}

fn value(metrics: &str, name: &str, label: &str) -> Option<f64> {
    let mut lines = metrics.lines();
    let line = lines.find(|line| line.starts_with(&format!("{name}{{")) && line.contains(label))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn prometheus_scrapes_two_daemons_alerts_on_a_deadlock_and_fills_the_dashboard() {
    let folder = tempfile::tempdir().unwrap();
    let [mut doomed, mut pinning] = jdk::long_term().map(|jdk| Launch::from(jdk).start());
    pinning.warm_up(&["jni_block"]);
    let [first, second, prometheus] = free_addresses();
    let _daemons = [(&doomed, &first), (&pinning, &second)]
        .map(|(jvm, address)| start_daemon(jvm, folder.path(), address));
    let _server = start_prometheus(folder.path(), &prometheus, [&first, &second]);
    wait_until("both daemons are scraped", || {
        query(&prometheus, "up == 1").len() == 2
    });
    assert!(query(&prometheus, r#"ALERTS{alertstate="firing"}"#).is_empty());

    pinning.run("jni_block 7 30");
    let held = doomed.hold("deadlock_owner");
    let firing = r#"ALERTS{alertname="PinwatchDeadlocked", alertstate="firing"}"#;
    wait_until("the deadlock alert fires", || {
        !query(&prometheus, firing).is_empty()
    });
    let alerts = query(&prometheus, firing);
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    assert_eq!(alerts[0]["metric"]["instance"], first.as_str());
    assert_eq!(alerts[0]["metric"]["pid"], doomed.pid.to_string());

    let queries = dashboard_queries();
    assert!(queries.len() > 10, "{queries:?}");
    for expression in queries {
        wait_until(&format!("{expression} has data"), || {
            !query(&prometheus, &expression).is_empty()
        });
    }

    let scrape = |address| get(address, "/metrics").unwrap();
    wait_until("exactly the seven native calls are counted", || {
        let name = "pinwatch_episode_duration_seconds_count";
        value(&scrape(&second), name, "native_call") == Some(7.0)
    });
    assert_eq!(
        value(&scrape(&second), "pinwatch_episodes_total", "native_call"),
        Some(7.0)
    );
    // The lock's owner, and one thread on each carrier that waits for it.
    wait_until("the deadlock's virtual threads are counted", || {
        value(&scrape(&first), "pinwatch_virtual_threads", "") >= Some(CARRIERS as f64 + 1.0)
    });
    let metrics = scrape(&first);
    assert_eq!(value(&metrics, "pinwatch_verdict", "deadlocked"), Some(1.0));
    assert!(value(&metrics, "pinwatch_oldest_open_episode_seconds", "") > Some(0.25));
    assert!(!metrics.contains(&held.ops[0].thread.name), "{metrics}");

    let mut promtool =
        Process::spawn(sandbox::supervised(tool("promtool")).args(["check", "metrics"]));
    promtool.send(metrics.trim_end());
    let outcome = promtool.finish();
    assert_eq!(outcome.code, Some(0), "{outcome:?}");

    drop(pinning);
    wait_until("the series of the JVM that ended are gone", || {
        !scrape(&second).contains("pid=")
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn promtool_passes_the_rules_and_each_fires_when_it_should() {
    let promtool = || sandbox::supervised(tool("promtool"));
    process::succeed(
        promtool()
            .args(["check", "rules"])
            .arg(shipped("alerts.yml")),
    );
    let outcome = process::run(promtool().args(["test", "rules", "tests/live/alerts.test.yml"]));
    assert_eq!(
        outcome.code,
        Some(0),
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
}
