//! Finds a method by its address, through the cache, and tells whose class it belongs to.

use std::rc::Rc;
use std::time::Instant;

use pinwatch_ebpf::memory::ReadMemory;

use super::methods::JavaMethod;
use super::origin::ClassOrigin;
use super::read_set::record_reads;
use crate::hotspot::jdk;
use crate::hotspot::vm::Vm;

/// `Jdk` and `Application` are the loaders that the JVM starts with, which are never unloaded.
#[derive(Clone, Copy, PartialEq)]
enum LoaderKind {
    Jdk,
    Application,
    Other,
}

impl Vm {
    /// Unloading and redefinition free methods, and new ones take their addresses. So a cached
    /// method counts only while the bytes that it was made from are unchanged.
    pub(crate) fn method(&self, address: u64) -> Option<Rc<JavaMethod>> {
        let generation = self.generation.get();
        if let Some((method, read_set, checked)) = self.methods.cache.borrow_mut().get_mut(&address)
            && (*checked == generation || read_set.is_unchanged(&self.memory))
        {
            *checked = generation;
            return Some(method.clone());
        }
        let (method, mut read_set) = record_reads(&self.memory, |memory| {
            self.methods.read(&self.classes, memory, address)
        });
        let (mut method, read_at) = (method?, Instant::now());
        let loader = self.loader(&method);
        method.jdk = match loader {
            Some((kind, _)) => kind == LoaderKind::Jdk,
            None => method.class.starts_with(jdk::JAVA_PACKAGE),
        };
        let origin = if method.jdk {
            Some(ClassOrigin::default())
        } else {
            self.class_origin(&method)
        };
        let is_whole = loader.is_some() && origin.is_some();
        method.origin = origin.unwrap_or_default();
        let permanent = matches!(loader, Some((_, true)));
        method.unloadable_read_at = (!permanent).then_some(read_at);
        if permanent {
            // Only redefinition can replace this method. It changes the `ConstMethod` or its
            // constant pool, and those two pointers are in the first two reads.
            read_set.truncate(2);
        }
        self.make_room(method.bytes() + read_set.bytes())?;
        let method = Rc::new(method);
        if is_whole {
            let mut cache = self.methods.cache.borrow_mut();
            cache.insert(address, (method.clone(), read_set, generation));
        }
        Some(method)
    }

    /// The C function that a native method is bound to, by its name or by `RegisterNatives`. The
    /// pointer follows the `Method` (`native_function_addr` in share/oops/method.hpp).
    pub(crate) fn native_function(&self, method: &JavaMethod) -> Option<u64> {
        self.memory
            .word(method.address, self.methods.size)
            .filter(|_| method.is_native)
    }

    /// Whether a class of the boot loader is the JDK's own, which are all in named modules. What agents
    /// and `-Xbootclasspath/a` add is in the loader's unnamed module.
    fn ships_with_jdk(&self, method: &JavaMethod) -> Option<bool> {
        if method.is_in(&jdk::JDK_PACKAGES) {
            return Some(true);
        }
        let objects = self.objects(&self.memory);
        objects.read_confirmed(|| {
            let module = objects.object(objects.mirror(method.holder)?, jdk::CLASS_MODULE)?;
            let name = objects.offset(module, jdk::MODULE_NAME)?;
            Some(objects.heap().field(module, name)? != 0)
        })
    }

    /// The loader of a method's class, and whether the class can never be unloaded.
    fn loader(&self, method: &JavaMethod) -> Option<(LoaderKind, bool)> {
        let (class, layout) = (method.holder, &self.classes.layout);
        let data = self.memory.word(class, layout.loader_data)?;
        if self.memory.word(data, layout.loader)? == 0 {
            // The freed record of a class that has been unloaded can look like the boot loader's.
            let boot = self
                .memory
                .word(self.layout.java.thread_class, layout.loader_data)?;
            let loader = if self.ships_with_jdk(method)? {
                LoaderKind::Jdk
            } else {
                LoaderKind::Application
            };
            return Some((loader, data == boot));
        }
        let objects = self.objects(&self.memory);
        let name = objects
            .read_confirmed(|| objects.class_name(objects.heap().handle(data, layout.loader)?))?;
        let loader = match name.as_str() {
            jdk::PLATFORM_LOADER => LoaderKind::Jdk,
            jdk::APP_LOADER => LoaderKind::Application,
            _ => LoaderKind::Other,
        };
        let permanent = loader != LoaderKind::Other
            && self.memory.byte(data, layout.has_class_mirror_holder)? == 0;
        Some((loader, permanent))
    }
}
