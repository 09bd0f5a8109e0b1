//! A Java class or field that a later JDK has renamed is reported, and gives no wrong answer.

use std::cell::Cell;
use std::rc::Rc;

use pinwatch::hotspot::{JdkFeature, Vm};
use pinwatch::process::{Memory, Remote, Unreadable};

use crate::image::Image;
use crate::{IMAGES, decode, each_jdk};

const ROOT: &str = "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";

/// Changes the last letter of a `Symbol`, which is its length and then its text.
fn renamed(image: &Image, name: &str) -> Image {
    let mut symbol = (name.len() as u16).to_le_bytes().to_vec();
    symbol.extend(name.replace('.', "/").bytes());
    let mut image = image.clone();
    let mut changes = 0;
    for bytes in image.ranges.values_mut() {
        while let Some(start) = bytes.windows(symbol.len()).position(|text| text == symbol) {
            bytes[start + symbol.len() - 1] = b'_';
            changes += 1;
        }
    }
    assert!(changes > 0, "the image has no {name}");
    image
}

/// The names in these tests are that release's.
fn jdk_25() -> &'static Image {
    let is_25 = |image: &&Image| open(image).version.starts_with("25");
    IMAGES.iter().find(is_25).unwrap()
}

fn open(image: &Image) -> Vm {
    Vm::open(Remote(Rc::new(image.clone())), image.libjvm).unwrap()
}

fn missing(image: &Image) -> Vec<(String, JdkFeature)> {
    let names = open(image).missing_java_names().into_iter();
    names.map(|it| (it.name, it.feature)).collect()
}

#[test]
fn no_recorded_release_lacks_a_name() {
    each_jdk(|image, decoded| {
        assert_eq!(decoded.missing_names, []);
        assert_eq!(decoded.pool.as_ref().unwrap().maximum, 256);
        let census = open(image).census(1);
        assert!(census.total >= 3 && census.tracks_all && !census.at_least);
        assert_eq!(decoded.thread_count, Some(census.total));
    });
}

#[test]
fn a_renamed_field_is_reported_with_what_is_lost() {
    let image = jdk_25();
    for (name, feature) in [
        ("java.lang.Thread.eetop", JdkFeature::Mounting),
        (
            "java.lang.VirtualThread.TIMED_WAIT",
            JdkFeature::ThreadStates,
        ),
        (
            "java.util.concurrent.DelayScheduler$ScheduledForkJoinTask.heapIndex",
            JdkFeature::DueSleepers,
        ),
        (
            "jdk.internal.misc.ThreadFlock$ThreadContainerImpl.flock",
            JdkFeature::Census,
        ),
        (
            "java.util.concurrent.ForkJoinPool$WorkQueue.stackPred",
            JdkFeature::Scheduler,
        ),
        (
            "java.util.concurrent.ForkJoinPool$WorkQueue.top",
            JdkFeature::SchedulerQueue,
        ),
        (
            "java.util.concurrent.locks.ReentrantReadWriteLock$Sync.firstReader",
            JdkFeature::LockOwners,
        ),
        ("sun.nio.ch.Poller.POLLERS", JdkFeature::Pollers),
        ("java.lang.Class.module", JdkFeature::JdkFrames),
    ] {
        let field = name.rsplit('.').next().unwrap();
        assert_eq!(missing(&renamed(image, field)), [(name.into(), feature)]);
    }
}

#[test]
fn a_renamed_class_is_reported_only_if_it_must_have_been_loaded() {
    let image = jdk_25();
    for (class, feature) in [
        ("jdk.internal.misc.CarrierThread", JdkFeature::Scheduler),
        ("jdk.internal.vm.ThreadContainers", JdkFeature::Census),
        (ROOT, JdkFeature::Census),
        ("sun.nio.ch.Poller$Pollers", JdkFeature::Pollers),
    ] {
        assert_eq!(missing(&renamed(image, class)), [(class.into(), feature)]);
    }
    assert_eq!(missing(&renamed(image, "sun.nio.ch.Poller")), []);
}

#[test]
fn a_registry_that_lacks_a_name_gives_no_exact_count() {
    for image in IMAGES.iter() {
        for name in [ROOT, "VTHREADS", "counterCells", "headStackableScopes"] {
            let vm = open(&renamed(image, name));
            assert_eq!(vm.count_virtual_threads(), None, "{name}");
            assert!(vm.census(1).at_least, "{name}");
        }
    }
}

#[test]
fn what_would_be_wrong_without_a_name_is_unknown() {
    for image in IMAGES.iter() {
        let unmounted = renamed(image, "carrierThread");
        let census = open(&unmounted).census(1);
        assert!(census.at_least && census.groups.is_empty());
        for image in [unmounted, renamed(image, "jdk.internal.misc.CarrierThread")] {
            let decoded = decode(&image).unwrap();
            assert!(decoded.waits.is_none() && decoded.holds.len() == 2);
        }
    }
    assert!(
        decode(&renamed(&IMAGES[0], "bounds"))
            .unwrap()
            .pool
            .is_none()
    );
}

/// Fails every read whose number is a multiple of `period`, unless that is zero.
struct Flaky {
    image: Image,
    period: Cell<u64>,
    reads: Cell<u64>,
}

impl Memory for Flaky {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.reads.update(|reads| reads + 1);
        if self.reads.get().is_multiple_of(self.period.get()) {
            return Err(Unreadable);
        }
        self.image.read(address, buffer)
    }
}

#[test]
fn a_failed_read_is_no_missing_name_and_later_polls_read_little() {
    let image = renamed(jdk_25(), "masterPoller");
    for period in [1, 7, 101, 997, 3001] {
        let memory = Rc::new(Flaky {
            image: image.clone(),
            period: Cell::new(0),
            reads: Cell::new(0),
        });
        let vm = Vm::open(Remote(memory.clone()), image.libjvm).unwrap();
        memory.period.set(period);
        vm.missing_java_names();
        memory.period.set(0);
        let names = Vec::from_iter(vm.missing_java_names().into_iter().map(|it| it.name));
        assert_eq!(names, ["sun.nio.ch.Poller$Pollers.masterPoller"]);
        memory.reads.set(0);
        vm.missing_java_names();
        assert!(memory.reads.get() < 100, "{:?}", memory.reads);
    }
}
