//! Names what a thread waits for: a monitor, a class, a socket, or the blocker of a park.

use super::frames::StackWalk;
use crate::hotspot::jdk;
use crate::hotspot::vm::Vm;
use crate::model::{Blocking, Resource, ResourceKind};

/// `Poller.poll` is among the first frames of a thread that waits for a socket.
const POLLER_DEPTH: usize = 12;

/// The lock under which the VM links a class. It is an `int[]` that does not lead back to the class
/// (`InstanceKlass::init_lock`).
pub const CLASS_LOCK: Resource = Resource {
    kind: ResourceKind::ClassInit,
    class: None,
    address: None,
};

/// An object and its class.
pub type ObjectAndClass = (u64, u64);

impl Vm {
    pub(crate) fn monitor_resource(
        &self,
        kind: ResourceKind,
        object: Option<ObjectAndClass>,
    ) -> Resource {
        Resource {
            kind,
            class: object.and_then(|(_, class)| self.classes.recent_name(class)),
            address: object.map(|(object, _)| self.view().heap().canonical(object)),
        }
    }

    /// What the VM locks an object of this class for, when no frame has asked for its monitor.
    pub(crate) fn vm_lock(&self, class: u64) -> Option<Blocking> {
        if self.classes.recent_name(class)? == jdk::INT_ARRAY {
            return Some(Blocking::ClassInit);
        }
        self.classes
            .ancestor(class, &[jdk::CLASS_LOADER])
            .map(|_| Blocking::ClassLoad)
    }

    pub(crate) fn class_resource(&self, class: u64) -> Resource {
        Resource {
            kind: ResourceKind::ClassInit,
            class: self.classes.name(class),
            address: None,
        }
    }

    pub(crate) fn park_resource(
        &self,
        blocker: Option<ObjectAndClass>,
        walk: &StackWalk,
    ) -> Option<Resource> {
        // Newer JDKs park with the poller as the blocker, and older ones with none.
        let is_poller = |(_, class): ObjectAndClass| {
            let name = self.classes.recent_name(class);
            name.is_some_and(|name| name.starts_with(jdk::CHANNELS_PACKAGE))
        };
        if poller_entry(walk).is_some() && blocker.is_none_or(is_poller) {
            return Some(Resource {
                kind: ResourceKind::Socket,
                class: None,
                address: None,
            });
        }
        let (_, class) = blocker?;
        if self
            .classes
            .ancestor(class, &[jdk::OWNABLE_SYNCHRONIZER])
            .is_none()
        {
            return Some(self.monitor_resource(ResourceKind::Blocker, blocker));
        }
        let mut resource = self.monitor_resource(ResourceKind::Synchronizer, blocker);
        resource.class = resource.class.map(public_class);
        Some(resource)
    }
}

/// The method through which a parked thread entered the JDK's socket poller.
pub fn poller_entry(walk: &StackWalk) -> Option<&str> {
    let innermost = walk.frames.iter().take(POLLER_DEPTH);
    let mut methods = innermost.map(|frame| &frame.method);
    let poll = methods.rfind(|it| &*it.class == jdk::POLLER && it.name.starts_with(jdk::POLL))?;
    Some(&poll.name)
}

/// Gives `ReentrantLock` for `ReentrantLock$NonfairSync`, the inner class that is the real blocker.
fn public_class(class: String) -> String {
    match class.rsplit_once('$') {
        Some((outer, inner))
            if outer.starts_with(jdk::JAVA_PACKAGE) && inner.ends_with(jdk::SYNC_SUFFIX) =>
        {
            outer.to_owned()
        }
        _ => class,
    }
}
