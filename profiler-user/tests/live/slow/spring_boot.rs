//! A Spring Boot service in one jar, with Tomcat, HikariCP, Hibernate and PostgreSQL, before and after its fix.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::check::{Check, FOR_A_BOTTLENECK};
use crate::harness::jdk;
use crate::harness::maven::MavenProject;
use crate::harness::postgres::Postgres;
use crate::harness::process::{self, succeed};
use crate::harness::sandbox::{self, PINWATCH};
use crate::harness::service::{Clients, Service};
use crate::stalls::launch;

const CLIENTS: u32 = 32;
const QUERY_MILLIS: u32 = 80;
/// The first requests load Hibernate's classes.
const WARM_UP: Duration = Duration::from_secs(5);
const REPOSITORY_METHOD: &str = "com.shop.OrderRepository.countOpen";

fn under_load(
    project: &MavenProject,
    feature: u32,
    database: &Postgres,
    connections: u32,
) -> (Service, Clients) {
    let jar = project.path().join("target/shop.jar");
    let service = Service::start_shop(
        launch(feature, ""),
        &jar,
        database,
        connections,
        QUERY_MILLIS,
    );
    let clients = service.load(CLIENTS);
    sleep(WARM_UP);
    (service, clients)
}

fn check_text(service: &Service) -> String {
    let text = process::run(
        sandbox::without_daemon(*PINWATCH).args(["check", &service.jvm.pid.to_string()]),
    )
    .stdout;
    println!("{text}");
    text
}

/// Returns the requests a second meanwhile.
fn record(service: &Service, clients: &mut Clients, path: &Path) -> f64 {
    let (began, before) = (Instant::now(), clients.answered());
    let mut command = sandbox::without_daemon(*PINWATCH);
    succeed(
        command
            .args([
                "record",
                &service.jvm.pid.to_string(),
                "--duration",
                "5s",
                "-o",
            ])
            .arg(path),
    );
    (clients.answered() - before) as f64 / began.elapsed().as_secs_f64()
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_the_upgrade_that_is_recommended_returns_what_was_forecast() {
    let (project, database) = (MavenProject::copy("shop"), Postgres::start());
    let [before, after] = ["before", "after"].map(|name| project.path().join(name));
    project.build(jdk::release(21), &["package"]);
    let (service, mut clients) = under_load(&project, 21, &database, CLIENTS);

    let diagnosis = Check::start(service.jvm.pid, FOR_A_BOTTLENECK).finish();
    diagnosis.assert_verdict("starved");
    let site = diagnosis.first_site();
    assert_eq!(site.app_frame.as_deref(), Some(REPOSITORY_METHOD));
    assert!(
        site.callers[0].frame == REPOSITORY_METHOD && site.callers[0].share > 0.9,
        "{:?}",
        site.callers
    );
    let library = site.library.as_ref().unwrap();
    assert_eq!(
        (&*library.name, library.version.as_deref()),
        ("postgresql", Some("42.5.4"))
    );
    let address = format!("127.0.0.1:{}", database.port);
    let first_screen =
        Vec::from_iter(check_text(&service).lines().take(16).map(str::to_owned)).join(" ");
    for phrase in [
        "Virtual threads wait",
        "OrderRepository.countOpen",
        "OrderController.java:",
        "42.5.4",
        &address,
        "Fix:",
    ] {
        assert!(
            first_screen.contains(phrase),
            "no {phrase} in {first_screen}"
        );
    }
    let slow = record(&service, &mut clients, &before);
    drop((clients, service));

    let upgrade = format!(
        "-Dpostgresql.version={}",
        site.library_fix.as_ref().unwrap().version
    );
    // Maven would keep the jar that it has built, since no source has changed.
    fs::remove_dir_all(project.path().join("target")).unwrap();
    project.build(jdk::release(21), &["package", &upgrade]);
    let (service, mut clients) = under_load(&project, 21, &database, CLIENTS);
    let fast = record(&service, &mut clients, &after);
    assert!(fast > 5.0 * slow, "from {slow} to {fast} requests a second");

    let report = |format: &str| {
        let mut command = sandbox::without_daemon(*PINWATCH);
        succeed(
            command
                .args(["report", "--format", format, "--baseline"])
                .args([&before, &after]),
        )
    };
    println!(
        "From {slow:.0} to {fast:.0} requests a second.\n{}",
        report("text")
    );
    let comparison: Value = report("json").parse().unwrap();
    let first = &comparison["sites"][0];
    assert!(
        first["change"] == "gone" && first["app_frame"] == REPOSITORY_METHOD,
        "{first}"
    );
    let forecast = site.forecast.as_ref().unwrap().freed_carriers;
    let freed = comparison["freed_carriers"].as_f64().unwrap();
    assert!(
        (freed / forecast - 1.0).abs() <= 0.25,
        "{freed} carriers were freed, and {forecast} forecast"
    );
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn in_a_maven_build_on_jdk_25_a_small_pool_is_the_bottleneck_and_its_holders_are_shown() {
    let (project, database) = (MavenProject::copy("shop"), Postgres::start());
    project.build(jdk::release(21), &["package"]);
    let (service, _clients) = under_load(&project, 25, &database, 2);
    let diagnosis = Check::start(service.jvm.pid, FOR_A_BOTTLENECK).finish();
    diagnosis.assert_verdict("bottlenecked");
    diagnosis.assert_says(&["a HikariCP connection in OrderRepository.countOpen"]);
    let holders = &diagnosis.bottlenecks[0].holders;
    let address = format!("127.0.0.1:{}", database.port);
    assert!(
        holders
            .iter()
            .flat_map(|it| &it.endpoint)
            .any(|it| it.name == address),
        "{diagnosis}"
    );
    assert!(check_text(&service).contains("Behind:"));
}
