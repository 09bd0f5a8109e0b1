//! An early build of the next JDK. What has changed there may give a limitation, but no wrong name.

use crate::corpus;
use crate::harness::jdk;
use crate::harness::jvm::Launch;

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test-slow"]
fn nothing_is_named_wrongly() {
    corpus::check(&Launch::new(jdk::early_access(), "-XX:+IgnoreUnrecognizedVMOptions"));
}
