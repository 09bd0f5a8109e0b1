//! An early build of the next JDK. What has changed there may give a limitation, but no wrong name.

use std::process::Command;

use crate::harness::cases::each;
use crate::harness::check::{BRIEFLY, Check};
use crate::harness::jvm::{Jvm, Launch};
use crate::harness::process::succeed;
use crate::harness::{jdk, sandbox};
use crate::stalls::{G1, ZGC, bottlenecks};
use crate::{slow, stacks, stalls};

const VALUES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/early/Values.java");
const EXPORT: &str = "--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED";

/// It has dropped one of the fixture's options.
fn launch(flags: &str) -> Launch {
    Launch::new(jdk::early_access(), "-XX:+IgnoreUnrecognizedVMOptions").with(flags)
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn pins_stacks_owners_and_stalls_are_named_rightly() {
    each([G1, ZGC].map(launch), slow::check);
    each(["interpreted", "c1", "c2"], |tier| {
        stacks::check_tier(tier, &launch(""))
    });
    // Some of the JDK's own classes are then value classes.
    each(["", "--enable-preview"].map(launch), |launch| {
        let launch = &launch.with("-XX:TieredStopAtLevel=1");
        stalls::deadlocks::check_cycles(launch);
        bottlenecks::check_backlogs(launch);
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn a_frame_that_takes_a_value_object_ends_the_stack_and_is_a_limitation() {
    let (jdk, classes) = (jdk::early_access(), tempfile::tempdir().unwrap());
    let mut javac = Command::new(jdk.home.join("bin/javac"));
    javac.args(["--enable-preview", "-source", &jdk.feature().to_string()]);
    succeed(javac.args([EXPORT, VALUES, "-d"]).arg(classes.path()));
    let commands = ["quiet", "exclude,Values::outerRoot", "exclude,Values::act"];
    let mut java = sandbox::supervised(jdk.home.join("bin/java"));
    java.args(["--enable-preview", "-Xbatch", EXPORT]);
    java.args(commands.map(|command| format!("-XX:CompileCommand={command}")));
    let jvm = Jvm::spawn(java.arg("-cp").arg(classes.path()).arg("Values"));

    let diagnosis = Check::start(jvm.pid, BRIEFLY).finish();
    let limitation = &diagnosis.finding("limitation").text;
    assert!(limitation.contains("value object"), "{limitation}");
    assert_eq!(
        diagnosis.first_site().cause_and_frame(),
        ("unknown", "Values.act")
    );
    let groups = &diagnosis.census().groups;
    assert_eq!(groups.len(), 2, "{diagnosis}");
    for group in groups {
        let outermost = group.stack.last().unwrap();
        assert_eq!(
            (&*outermost.name(), &*outermost.tier),
            ("Values.innerRoot", "c2")
        );
    }
}
