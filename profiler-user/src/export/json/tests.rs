use serde_json::{Value, json};

use super::*;
use crate::model::{Episode, Loss, LossStage, samples};

fn line(event: Event) -> String {
    let mut out = Vec::new();
    write_event(&mut out, &event).unwrap();
    let text = String::from_utf8(out).unwrap();
    text.strip_suffix('\n').unwrap().into()
}

fn value(event: Event) -> Value {
    serde_json::from_str(&line(event)).unwrap()
}

fn lock() -> Value {
    json!({"kind": "synchronizer", "class": "ReentrantLock", "address": "0x3bfb0e3d"})
}

fn owner() -> Value {
    json!({
        "id": 21, "name": "loader", "virtual": true, "state": "queued", "mounted": false,
        "stack": [{
            "class": "com.shop.Loader", "method": "load", "file": "Loader.java", "line": 12,
            "hidden": false, "jdk": false, "tier": "interpreted", "inlined": false,
            "monitors": [], "obstacle": null,
        }],
        "stack_complete": true,
    })
}

fn waiter() -> Value {
    json!({
        "id": 28, "name": "", "virtual": false, "state": null, "mounted": null,
        "stack": null, "stack_complete": null,
    })
}

fn links() -> Value {
    json!([
        {"thread": waiter(), "waits_for": lock(), "depends_on": {"kind": "owner", "thread_id": 21}},
        {"thread": owner(), "waits_for": null, "depends_on": {"kind": "carrier", "thread_id": null}},
    ])
}

#[test]
fn short_lines() {
    assert_eq!(
        line(Event::Attached(samples::jvm().into())),
        r#"{"type":"attached","pid":4711,"java_version":"21.0.10","main":"com.shop.Main"}"#
    );
    assert_eq!(
        line(Event::Detached { pid: 4711 }),
        r#"{"type":"detached","pid":4711}"#
    );
    assert_eq!(
        line(Event::Lost(Loss {
            pid: None,
            stage: LossStage::Kernel,
            count: 12
        })),
        r#"{"type":"lost","stage":"kernel","count":12,"pid":null}"#
    );
}

#[test]
fn unknown_values_are_null() {
    assert_eq!(
        value(Event::Episode(
            Episode {
                ending: None,
                ..samples::bare_episode()
            }
            .into()
        )),
        json!({
            "type": "episode", "id": 17, "pid": 4711, "state": "open", "ending": null,
            "cause": "unknown", "other_causes": [], "start_time": "2026-05-04T10:00:00.123Z",
            "start_monotonic_ns": 81_234_000_000_u64, "duration_ns": 50_100_000,
            "began_before_attach": false, "fixed_by_jdk24": null, "compensated": null,
            "carrier": {"tid": 4730, "name": null}, "virtual_thread": null,
            "waits_for": null, "owner": null, "first_waiter": null, "wait_chain": [],
            "syscall": null, "native_call": null, "endpoint": null,
            "stack": [], "stack_complete": false, "stack_gap": "not_captured",
        })
    );
}

#[test]
fn an_episode_with_every_field() {
    let syscall = json!({
        "number": 202, "name": "futex", "path": "/var/spool/orders", "peer": "192.0.2.7:5432",
        "futex": {
            "address": "0x7f0000001000", "outcome": "woken", "waker_tid": 4731,
            "waker": {"id": 21, "name": "loader", "virtual": true},
        },
    });
    let native_call = json!({
        "library": "/opt/shop/libcodec.so", "function": "Java_com_shop_Codec_decode",
        "offset": 4409, "start_monotonic_ns": 80_233_000_000_u64,
        "calls": 12000, "blocked_calls": 360,
        "frames": [{"library": "libc.so.6", "function": "read", "offset": 1_016_464}],
    });
    let frame = json!({
        "class": "com.shop.Codec", "method": "decode", "file": "Codec.java", "line": null,
        "hidden": false, "jdk": false, "tier": "native", "inlined": false,
        "monitors": [{"class": null}], "obstacle": {"kind": "native_frame", "class": null},
    });
    assert_eq!(
        value(Event::Episode(samples::full_episode().into())),
        json!({
            "type": "episode", "id": 17, "pid": 4711, "state": "closed", "ending": "finished",
            "cause": "native_frame", "other_causes": ["monitor_held"],
            "start_time": "2026-05-04T10:00:00.123Z",
            "start_monotonic_ns": 80_234_000_000_u64, "duration_ns": 50_100_000,
            "began_before_attach": true, "fixed_by_jdk24": false, "compensated": false,
            "carrier": {"tid": 4730, "name": "worker-2"},
            "virtual_thread": {"id": 29, "name": "request-3"},
            "waits_for": lock(), "owner": owner(), "first_waiter": waiter(), "wait_chain": links(),
            "syscall": syscall, "native_call": native_call,
            "endpoint": {"kind": "file", "name": "/var/spool/orders", "descriptor": 9},
            "stack": [frame], "stack_complete": false, "stack_gap": "depth_limit",
        })
    );
}

#[test]
fn a_deadlock() {
    assert_eq!(
        value(Event::Deadlock(samples::deadlock().into())),
        json!({
            "type": "deadlock", "id": 1, "pid": 4711, "detected_time": "2026-05-04T10:00:00.123Z",
            "ended": false, "kind": "unmounted_owner",
            "summary": "2 of 2 carriers wait for a lock whose owner cannot get a carrier.",
            "stuck_carriers": 2, "carriers": 2, "links": links(),
        })
    );
}

#[test]
fn hostile_names_are_harmless_and_read_back_unchanged() {
    let main = "\"\\\n\x1b\x7f\u{9b}\u{202e}\u{2028}线程";
    let mut out = Vec::new();
    write_line(
        &mut out,
        &crate::model::Jvm {
            main: Some(main.into()),
            ..samples::jvm()
        },
    )
    .unwrap();
    let text = String::from_utf8(out).unwrap();
    assert_eq!(
        text.trim_end(),
        r#"{"pid":4711,"java_version":"21.0.10","main":"\"\\\n\u001b\u007f\u009b\u202e\u2028线程","user":null,"unit":null,"container_id":null,"start_time":null,"refusal":null,"host":null}"#
    );
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["main"], main);
}

#[test]
fn a_diagnosis_has_the_documented_fields() {
    use crate::analysis::{Tally, diagnose};

    let tally = Tally::from_iter([&samples::occupancy()]);
    let diagnosis = diagnose(&samples::jvm(), &tally, None, Some(&samples::census()));
    let mut out = Vec::new();
    write_line(&mut out, &diagnosis).unwrap();
    let value: Value = serde_json::from_slice(&out).unwrap();
    for (pointer, expected) in [
        ("/pid", json!(4711)),
        ("/verdict", json!("pinning")),
        (
            "/findings/0",
            json!({"code": "carriers_held", "text": diagnosis.summary}),
        ),
        ("/parallelism", json!(2)),
        ("/held_fraction", json!(0.4)),
        ("/queued", json!(0)),
        ("/lost", json!(0)),
        (
            "/pool",
            json!({"parallelism": 2, "size": 2, "maximum": 256}),
        ),
        ("/time/held_by_cause", json!({"monitor_held": 800_000_000})),
        ("/deadlock", Value::Null),
        ("/sites/0/cause", json!("monitor_held")),
        ("/sites/0/frame", json!("com.shop.Cache.get")),
        ("/sites/0/count", json!(16)),
        ("/sites/0/total_ns", json!(800_000_000)),
        ("/sites/0/owner", owner()),
        ("/cpu_sites/0/activity", json!("computing")),
        ("/threads/groups/0/frame", json!("com.shop.Limiter.enter")),
        (
            "/threads/groups/0/examples",
            json!([{"id": 29, "name": "request-3"}]),
        ),
    ] {
        assert_eq!(value.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn a_bottleneck_has_the_documented_fields() {
    let bottleneck = serde_json::to_value(samples::bottleneck()).unwrap();
    for (pointer, expected) in [
        ("/kind", json!("pool")),
        ("/name", json!("a HikariCP connection")),
        (
            "/frame",
            json!("com.zaxxer.hikari.util.ConcurrentBag.borrow"),
        ),
        ("/app_frame", json!("com.shop.Orders.audit")),
        ("/waiting", json!(366)),
        ("/growth_per_second", json!(50.25)),
        ("/passing_per_second", json!(0.0)),
        ("/wait_ns", json!(3_600_000_000_u64)),
        ("/stack/2/method", json!("audit")),
        ("/holders_inferred", json!(true)),
        ("/holders/0/count", json!(10)),
        ("/holders/0/blocks", Value::Null),
        ("/holders/0/stack/1/method", json!("charge")),
        (
            "/holders/0/endpoint",
            json!({"kind": "socket", "name": "192.0.2.7:5432", "descriptor": 17}),
        ),
    ] {
        assert_eq!(bottleneck.pointer(pointer), Some(&expected), "{pointer}");
    }
}
