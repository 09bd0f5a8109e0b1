//! Services on real frameworks, languages, agents and compilers: healthy, and with a planted pin and
//! a planted bottleneck. The projects are in `tests/java/maven/frameworks`.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::harness::cases::each;
use crate::harness::census::Census;
use crate::harness::check::{Check, FOR_A_BOTTLENECK};
use crate::harness::diagnosis::Diagnosis;
use crate::harness::java_dump::{self, ATTACHABLE};
use crate::harness::jdk;
use crate::harness::jvm::Launch;
use crate::harness::maven::MavenProject;
use crate::harness::output::{Episode, Frame};
use crate::harness::service::Service;
use crate::harness::time::wait_until;
use crate::harness::watch::Watch;

const CLIENTS: u32 = 24;
/// In this time, the requests from before a change have been answered.
const CHANGE: Duration = Duration::from_secs(3);
const CALL: &str = "com.shop.Inventory.callWarehouse";
const PIN: &str = "com.shop.Inventory.reserveOnConnection";
const BOTTLENECK: &str = "com.shop.Inventory.reserveInLedger";

struct Shop {
    _project: MavenProject,
    jar: PathBuf,
}

impl Shop {
    fn build(folders: [&str; 2], jar: &str) -> Self {
        let project = build(&folders);
        let jar = project.path().join("target").join(jar);
        Self {
            _project: project,
            jar,
        }
    }

    fn on(framework: &str) -> Self {
        Self::build(["java", framework], "shop.jar")
    }

    /// On a JDK where monitors pin, and on the newest.
    fn check_on_two_jdks(&self, flags: &str) {
        let launches = [21, 27].map(|release| Launch::new(jdk::release(release), flags));
        each(launches, |launch| self.check(launch));
    }

    fn check(&self, launch: &Launch) {
        let launch = &launch.with(ATTACHABLE);
        let mut service = Service::start_jar(launch, &self.jar);
        set_fault(&mut service, "hurry");
        let clients = service.load_within(CLIENTS, u32::MAX >> 1, Duration::from_secs(600));
        warm_up(&mut service);

        check_healthy(&diagnose(&mut service, "none"));
        let pinned = diagnose(&mut service, "pin");
        if launch.monitors_pin() {
            check_pin(&pinned);
        } else {
            check_healthy(&pinned);
        }
        check_bottleneck(&diagnose(&mut service, "bottleneck"));
        set_fault(&mut service, "none");
        sleep(CHANGE);
        compare_stacks(launch, &mut service);
        // Their requests hang, so they cannot be stopped in good order.
        drop(clients);
    }
}

fn build(folders: &[&str]) -> MavenProject {
    let folders = ["shared"].iter().chain(folders);
    let project = MavenProject::merge(folders.map(|name| format!("frameworks/{name}")));
    project.build(jdk::release(21), &["package"]);
    project
}

fn set_fault(service: &mut Service, fault: &str) {
    service.jvm.process.send(fault);
    assert_eq!(service.jvm.process.line().trim(), fault);
}

/// Runs requests at full speed until the top tier has compiled a part of their stack.
fn warm_up(service: &mut Service) {
    let is_top_tier = |frame: &Frame| frame.tier == "c2" && !frame.jdk;
    let compiled = (0..60).any(|_| {
        sleep(Duration::from_secs(2));
        let census = Census::take(service.jvm.pid);
        let mut requests = census.groups.iter().filter(|it| it.passes_through(CALL));
        requests.any(|group| group.stack.iter().any(is_top_tier))
    });
    assert!(
        compiled,
        "two minutes of requests left their frames uncompiled"
    );
}

fn diagnose(service: &mut Service, fault: &str) -> Diagnosis {
    set_fault(service, fault);
    sleep(CHANGE);
    Check::start(service.jvm.pid, FOR_A_BOTTLENECK).finish()
}

#[track_caller]
fn check_healthy(diagnosis: &Diagnosis) {
    diagnosis.assert_verdict("healthy");
    assert!(!diagnosis.has_finding("limitation"), "{diagnosis}");
}

fn check_pin(diagnosis: &Diagnosis) {
    diagnosis.assert_verdict("starved");
    let site = diagnosis.first_site();
    assert_eq!(
        site.cause_and_frame(),
        ("monitor_held", CALL),
        "{diagnosis}"
    );
    assert_eq!(site.guilty_frame.as_deref(), Some(PIN));
    assert_eq!(site.app_frame.as_deref(), Some(CALL));
    assert!(site.library.is_none(), "{:?}", site.library);
    assert!(
        site.advice.contains("Inventory.reserveOnConnection"),
        "{}",
        site.advice
    );
}

fn check_bottleneck(diagnosis: &Diagnosis) {
    diagnosis.assert_verdict("bottlenecked");
    let [bottleneck] = &diagnosis.bottlenecks[..] else {
        panic!("{diagnosis}");
    };
    assert_eq!(
        (&*bottleneck.kind, bottleneck.app_frame.as_deref()),
        ("lock", Some(BOTTLENECK))
    );
    assert!(
        bottleneck.waiting.abs_diff(CLIENTS.into()) <= 3,
        "{diagnosis}"
    );
    let holders = Vec::from_iter(bottleneck.direct_holders());
    let is_in_call = holders[0].thread.frame_names().iter().any(|it| it == CALL);
    assert!(holders.len() == 1 && is_in_call, "{diagnosis}");
}

/// With every request standing still, `threads` and `watch` must show what the JVM's own dump does.
fn compare_stacks(launch: &Launch, service: &mut Service) {
    let pid = service.jvm.pid;
    let mut watch = Watch::attach(pid);
    set_fault(service, "hang");
    sleep(CHANGE);
    let mut census = Census::take(pid);
    wait_until("every request hangs", || {
        census = Census::take(pid);
        let hanging = census.groups.iter().filter(|it| it.passes_through(CALL));
        hanging.map(|group| group.count).sum::<u64>() == u64::from(CLIENTS)
    });
    let dump = java_dump::threads(launch, &service.jvm);
    for group in census.groups.iter().filter(|it| it.passes_through(CALL)) {
        // A group shows the stack of one of its threads, whose callers may differ.
        let ours = lines(&group.stack);
        let javas = Vec::from_iter(
            group
                .examples
                .iter()
                .map(|it| javas_lines(&dump, it.id, &group.stack)),
        );
        assert!(javas.contains(&ours), "{ours:#?} against {:#?}", javas[0]);
    }
    if launch.monitors_pin() {
        watch.wait_until("the pin is reported", |seen| seen.has_open_episodes());
        let mut episodes = watch.seen.episodes.values();
        let episode = episodes.find(|it| Episode::is_open(it)).unwrap();
        assert!(
            episode.stack_complete && episode.frame(PIN).monitors.len() == 1,
            "{episode}"
        );
        let javas = javas_lines(&dump, episode.thread_id().unwrap(), &episode.stack);
        assert_eq!(lines(&episode.stack), javas);
    }
    assert!(watch.stop().lost.is_empty());
}

/// As `StackTraceElement.toString` writes them, without loaders and modules.
fn lines(stack: &[Frame]) -> Vec<String> {
    let line = |frame: &Frame| {
        let place = match (&frame.file, frame.line) {
            _ if frame.tier == "native" => "Native Method".into(),
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (Some(file), None) => file.clone(),
            (None, _) => "Unknown Source".into(),
        };
        format!("{}({place})", frame.name())
    };
    stack.iter().filter(|it| !it.hidden).map(line).collect()
}

/// Leaves out the frames that are hidden in `ours`. Some releases show a few of those for another thread.
fn javas_lines(dump: &[Value], id: u64, ours: &[Frame]) -> Vec<String> {
    let thread = dump.iter().find(|it| java_dump::id(it) == id).unwrap();
    let is_hidden = |line: &&str| {
        let name = line.split('(').next();
        ours.iter().any(|it| it.hidden && Some(&*it.name()) == name)
    };
    let lines = java_dump::items(&thread["stack"]).map(|line| line.as_str().unwrap());
    let bare = lines.map(|line| line.rsplit('/').next().unwrap());
    bare.filter(|line| !is_hidden(line))
        .map(str::to_owned)
        .collect()
}

/// The folder with the agents and the Graal compiler, and the project that it goes with.
fn tools() -> (String, MavenProject) {
    let project = build(&["tools"]);
    (format!("{}/target/lib", project.path().display()), project)
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_jetty() {
    Shop::on("jetty").check_on_two_jdks("");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_helidon() {
    Shop::on("helidon").check_on_two_jdks("");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_micronaut() {
    Shop::on("micronaut").check_on_two_jdks("");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_quarkus() {
    Shop::build(["java", "quarkus"], "quarkus-app/quarkus-run.jar").check_on_two_jdks("");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_kotlin() {
    Shop::build(["jetty", "kotlin"], "shop.jar").check_on_two_jdks("");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_with_the_opentelemetry_agent() {
    let (tools, _project) = tools();
    let silent = ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none"));
    let agent = format!(
        "-javaagent:{tools}/opentelemetry-javaagent.jar {}",
        silent.join(" ")
    );
    Shop::on("jetty").check_on_two_jdks(&agent);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_with_jacoco() {
    let (tools, _project) = tools();
    let agent = format!("-javaagent:{tools}/org.jacoco.agent-runtime.jar=output=none");
    Shop::on("jetty").check_on_two_jdks(&agent);
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_with_graal_as_the_compiler() {
    let (tools, _project) = tools();
    let flags = format!(
        "-XX:+UnlockExperimentalVMOptions -XX:+UseJVMCICompiler -Djvmci.Compiler=graal -Xmx1g \
         --module-path={tools}/word.jar:{tools}/collections.jar:{tools}/truffle-compiler.jar \
         --upgrade-module-path={tools}/compiler.jar"
    );
    Shop::on("jetty").check(&Launch::new(jdk::release(21), &flags));
}
