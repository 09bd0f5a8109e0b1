//! What a site waits for outside Java, and whose code it is.

use crate::harness::cases::each;
use crate::harness::check::{BRIEFLY, Check};
use crate::harness::diagnosis::Diagnosis;
use crate::harness::sandbox::{self, PINWATCH};
use crate::stalls::{launch, start};

fn diagnose(feature: u32, load: &str) -> Diagnosis {
    let jvm = start(&launch(feature, ""), &[load]);
    Check::start(jvm.pid, BRIEFLY).finish()
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn the_file_behind_a_read_and_behind_a_page_fault_is_named() {
    each([21, 25], |&feature| {
        for (load, cause, file) in [
            ("faulty_file 2 50", "file_io", "/fifo"),
            ("faulty_page_fault 2 50", "page_fault", "/memfd:orders.idx"),
        ] {
            let diagnosis = diagnose(feature, load);
            let site = diagnosis.first_site();
            let endpoint = site
                .endpoint
                .as_ref()
                .unwrap_or_else(|| panic!("no file in {diagnosis}"));
            assert!(
                site.cause == cause && endpoint.name.ends_with(file),
                "{site:?}"
            );
        }
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn a_native_call_has_its_function_and_its_c_frames() {
    each([21, 25], |&feature| {
        let diagnosis = diagnose(feature, "faulty_native_call 2 50");
        let call = diagnosis.first_site().native_call.as_ref().unwrap();
        assert_eq!(call.function.as_deref(), Some("Java_fixture_Natives_sleep"));
        // From glibc 2.41 the innermost functions are internal ones, which have no name.
        let in_libc = call
            .frames
            .iter()
            .take_while(|it| it.library.starts_with("libc."));
        let first_named = in_libc.flat_map(|it| &it.function).next();
        assert!(
            first_named.is_some_and(|it| it.contains("nanosleep")),
            "{call:?}"
        );
        let last = call.frames.last().unwrap();
        assert_eq!(last.library, "libfixture.so", "{call:?}");
    });
}

#[test]
#[ignore = "needs root and JDKs: run cargo xtask test"]
fn app_package_overrides_whose_code_it_is() {
    let jvm = start(&launch(21, ""), &["faulty_native_call 2 50"]);
    let app_frame = |flags: &[&str]| {
        let check = Check::start_with(sandbox::without_daemon(*PINWATCH), jvm.pid, BRIEFLY, flags);
        check.finish().first_site().app_frame.clone()
    };
    assert_eq!(app_frame(&[]).unwrap(), "fixture.Natives.sleep");
    assert_eq!(
        app_frame(&["--app-package", "fixture.Remedies"]).unwrap(),
        "fixture.Remedies.callNative"
    );
    assert_eq!(app_frame(&["--app-package", "com.other.*"]), None);
}
