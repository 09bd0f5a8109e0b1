//! Tomcat, HikariCP and PostgreSQL's driver under load.

use crate::harness::check::{Check, FOR_A_BOTTLENECK};
use crate::harness::diagnosis::Diagnosis;
use crate::harness::jdk;
use crate::harness::output::Episode;
use crate::harness::postgres::Postgres;
use crate::harness::service::Service;
use crate::harness::watch::Watch;

const CONNECTIONS: u32 = 4;
const CLIENTS: u32 = 64;
const QUERY_MILLIS: u32 = 80;

fn diagnose(feature: u32) -> Diagnosis {
    let database = Postgres::start();
    let service = Service::start(jdk::release(feature), &database, CONNECTIONS, QUERY_MILLIS);
    let mut clients = service.load(CLIENTS);
    let earlier = clients.answered();
    let diagnosis = Check::start(service.jvm.pid, FOR_A_BOTTLENECK).finish();
    assert!(clients.stop().answered > earlier);
    diagnosis
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn on_jdk_21_the_monitor_in_the_driver_starves_the_service() {
    let diagnosis = diagnose(21);
    diagnosis.assert_verdict("starved");
    assert!(
        diagnosis.held_fraction_on_a_quiet_machine() > 0.9,
        "{diagnosis}"
    );
    assert!(diagnosis.jdk24_fraction > Some(0.95), "{diagnosis}");

    let site = diagnosis.first_site();
    let (cause, frame) = site.cause_and_frame();
    assert_eq!(cause, "monitor_held");
    assert!(frame.starts_with("org.postgresql."), "{diagnosis}");
    assert_eq!(
        site.guilty_frame.as_deref(),
        Some("org.postgresql.core.v3.QueryExecutorImpl.execute"),
        "this test needs a driver older than 42.6.0, as Debian 12 has"
    );
    let caller = "service.Orders$Lookup.doGet";
    assert!(site.stack.iter().any(|frame| frame.name() == caller));

    assert_eq!(site.app_frame.as_deref(), Some(caller));
    assert!(
        site.endpoint
            .as_ref()
            .unwrap()
            .name
            .starts_with("127.0.0.1:")
    );
    let fix = site
        .library_fix
        .as_ref()
        .expect("no fixed version is named");
    assert_eq!(fix.version, "42.6.0", "{fix:?}");
    let library = fix.library.to_lowercase();
    assert!(library.contains("postgres") || library.contains("pgjdbc"));
    assert!(fix.source.starts_with("https://"), "{fix:?}");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn on_jdk_25_the_connection_pool_is_exhausted_and_nothing_pins() {
    const GET_CONNECTION: &str = "com.zaxxer.hikari.pool.HikariPool.getConnection";
    let diagnosis = diagnose(25);
    diagnosis.assert_verdict("bottlenecked");
    diagnosis.assert_says(&["HikariCP connection"]);
    let bottleneck = &diagnosis.bottlenecks[0];
    assert_eq!(bottleneck.kind, "pool", "{diagnosis}");
    assert!(bottleneck.passes_through(GET_CONNECTION), "{diagnosis}");

    let largest = &diagnosis.census().groups[0];
    assert!(largest.passes_through(GET_CONNECTION), "{diagnosis}");
    assert!(!largest.mounted);
    // A few are on their way to or from the pool at any time.
    let waiting = u64::from(CLIENTS - CONNECTIONS);
    assert!(largest.count.abs_diff(waiting) <= 12, "{diagnosis}");
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_pin_that_is_over_before_userspace_looks_has_its_whole_stack() {
    let database = Postgres::start();
    let service = Service::start(jdk::release(21), &database, CONNECTIONS, 2);
    let _clients = service.load(1);
    let mut watch = Watch::attach(service.jvm.pid);
    let is_brief_query = |episode: &&Episode| {
        episode.cause == "monitor_held" && (1_000_000..5_000_000).contains(&episode.duration_ns)
    };
    watch.wait_until("200 brief queries", |seen| {
        seen.episodes.values().filter(is_brief_query).count() >= 200
    });
    for episode in watch.stop().episodes.values().filter(is_brief_query) {
        assert!(
            episode.stack_complete && episode.stack.len() > 30,
            "{episode}"
        );
    }
}
