//! Native code in a process: names its functions, and unwinds its frames back to Java.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use object::elf::{FileHeader64, PN_XNUM, SHT_NOBITS, SHT_PROGBITS};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use pinwatch_ebpf::abi::Registers;
use pinwatch_ebpf::memory::ReadMemory;

use super::maps::{Mapping, path_of};
use super::unwind_tables::{UnwindRule, UnwindTables};
use super::{MemorySnapshot, Process};
use crate::arch::{FramePosition, unsigned};
use crate::model::NativeFrame;

const FRAME_LIMIT: usize = 128;
const REPORTED_FRAMES: usize = 32;
/// In bytes. The name of a C++ template can take many thousands.
const FRAME_NAME_LIMIT: usize = 200;
const SECTION_LIMIT: u64 = 64 << 20;
const CACHE_LIMIT: usize = 4096;
/// A library can be unloaded, and another loaded at its address.
const CACHE_LIFETIME: Duration = Duration::from_secs(10);

type Elf<'a> = object::read::elf::ElfFile64<'a, object::Endianness, &'a ReadCache<&'a File>>;

pub struct NativeFunction {
    pub address: u64,
    pub library: String,
    pub name: Option<String>,
    /// In the library's file.
    pub offset: u64,
    file: Option<File>,
}

impl NativeFunction {
    /// A path to the library that works from here, for as long as `self` lives.
    pub fn file(&self) -> Option<PathBuf> {
        self.file.as_ref().map(path_of)
    }

    fn frame(&self) -> NativeFrame {
        let cut = |name: &str| name[..name.floor_char_boundary(FRAME_NAME_LIMIT)].into();
        NativeFrame {
            library: cut(self.library.rsplit('/').next().unwrap_or_default()),
            function: self.name.as_deref().map(cut),
            offset: self.offset,
        }
    }

    pub fn is_in_system_library(&self) -> bool {
        is_system_library(&self.library)
    }
}

/// Whether programs of all kinds may map it: it is part of the C or C++ runtime, or lies where the
/// dynamic linker looks by default (ld.so(8)).
fn is_system_library(path: &str) -> bool {
    const RUNTIME: [&str; 8] = [
        "ld",
        "libc",
        "libdl",
        "libgcc_s",
        "libm",
        "libpthread",
        "librt",
        "libstdc++",
    ];

    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    let mut folders = folder
        .split('/')
        .skip_while(|part| matches!(*part, "" | "usr" | "local"));
    let is_searched = matches!(folders.next(), Some("lib" | "lib64"))
        && folders.all(|part| {
            part.contains("-linux-") || part == "glibc-hwcaps" || part.starts_with("x86-64-v")
        });
    is_searched || RUNTIME.contains(&name.split(['.', '-']).next().unwrap_or_default())
}

/// Where native code returns to Java.
#[derive(Clone, Copy)]
pub struct NativeExit {
    pub caller: FramePosition,
    /// The start of the outermost native function.
    pub function: u64,
}

pub struct NativeCode {
    process: Rc<Process>,
    cache: RefCell<NativeCache>,
}

#[derive(Default)]
struct NativeCache {
    since: Option<Instant>,
    functions: HashMap<u64, Option<Rc<NativeFunction>>>,
    rules: HashMap<u64, Option<UnwindRule>>,
    /// By the function's address. Unlike `functions`, these keep no file open.
    frames: HashMap<u64, Option<NativeFrame>>,
}

impl NativeCode {
    pub fn new(process: Rc<Process>) -> Self {
        Self {
            process,
            cache: RefCell::default(),
        }
    }

    /// The function that starts at `address`.
    pub fn function(&self, address: u64) -> Option<Rc<NativeFunction>> {
        let read = || self.read_function(address).map(Rc::new);
        let mut cache = self.cache();
        cache.functions.entry(address).or_insert_with(read).clone()
    }

    /// Follows `.eh_frame` until a return address lies in `java_code`.
    pub fn unwind(
        &self,
        registers: &Registers,
        stack: &MemorySnapshot,
        java_code: Range<u64>,
    ) -> Option<NativeExit> {
        self.walk(registers, stack, java_code, |_| ())
    }

    /// The same for a thread that was interrupted. That may be in the vDSO, which has no file to
    /// read tables from, and is left by its frame pointer.
    pub fn unwind_sample(
        &self,
        registers: &Registers,
        stack: &MemorySnapshot,
        java_code: Range<u64>,
    ) -> Option<NativeExit> {
        self.unwind(registers, stack, java_code.clone())
            .or_else(|| {
                let caller = FramePosition::caller_of(stack, registers.fp)?;
                let ip = unsigned(caller.pc, registers.ip).checked_sub(1)?;
                let rule = self.rule(ip, &mut None)?;
                // The caller's frame pointer points to where it saved the one before.
                let sp = caller
                    .fp
                    .checked_sub_signed(rule.saved_fp_offset? + rule.frame_offset)?;
                let registers = Registers {
                    ip,
                    sp,
                    fp: caller.fp,
                    ..Registers::default()
                };
                self.unwind(&registers, stack, java_code)
            })
    }

    /// The innermost native frames, as far as they can be unwound.
    pub fn frames(
        &self,
        registers: &Registers,
        stack: &MemorySnapshot,
        java_code: Range<u64>,
    ) -> Vec<NativeFrame> {
        let mut functions = Vec::new();
        self.walk(registers, stack, java_code, |function| {
            functions.push(function)
        });
        let named = |address| {
            let read = || self.read_function(address).map(|function| function.frame());
            self.cache()
                .frames
                .entry(address)
                .or_insert_with(read)
                .clone()
        };
        functions
            .into_iter()
            .take(REPORTED_FRAMES)
            .map_while(named)
            .collect()
    }

    /// Gives `visit` the start of each frame's function.
    fn walk(
        &self,
        registers: &Registers,
        stack: &MemorySnapshot,
        java_code: Range<u64>,
        mut visit: impl FnMut(u64),
    ) -> Option<NativeExit> {
        let Registers {
            ip: mut instruction,
            mut sp,
            mut fp,
            lr,
            ..
        } = *registers;
        let mut link_register = Some(lr);
        // Frames mostly come in runs from one library, whose tables take megabytes.
        let mut tables = None;
        for _ in 0..FRAME_LIMIT {
            let rule = self.rule(instruction, &mut tables)?;
            visit(rule.function);
            sp = if rule.from_fp { fp } else { sp }.checked_add_signed(rule.frame_offset)?;
            let saved = |offset| stack.word(sp.checked_add_signed(offset)?, 0);
            fp = rule.saved_fp_offset.map_or(Some(fp), saved)?;
            // Only the innermost function can have its return address in the register.
            let pc = rule
                .return_address_offset
                .map_or(link_register.take(), saved)?;
            let pc = unsigned(pc, registers.ip);
            if java_code.contains(&pc) {
                return Some(NativeExit {
                    caller: FramePosition::in_call(pc, sp, fp),
                    function: rule.function,
                });
            }
            // A call may be its function's last instruction.
            instruction = pc.checked_sub(1)?;
        }
        None
    }

    fn rule(&self, instruction: u64, tables: &mut Option<UnwindTables>) -> Option<UnwindRule> {
        let read = || self.read_rule(instruction, tables);
        *self.cache().rules.entry(instruction).or_insert_with(read)
    }

    fn cache(&self) -> std::cell::RefMut<'_, NativeCache> {
        let mut cache = self.cache.borrow_mut();
        if cache.since.is_none_or(|it| it.elapsed() > CACHE_LIFETIME)
            || cache.rules.len() > CACHE_LIMIT
            || cache.frames.len() > CACHE_LIMIT
            || cache.functions.len() > CACHE_LIMIT / 32
        {
            *cache = NativeCache {
                since: Some(Instant::now()),
                ..NativeCache::default()
            };
        }
        cache
    }

    /// The mapping that holds `address`, and the offset of `address` in its file.
    fn locate(&self, address: u64) -> Option<(Mapping, u64)> {
        let mut mappings = self.process.mappings().ok()?;
        let mapping =
            mappings.find(|mapping| mapping.executable && mapping.addresses.contains(&address))?;
        let offset = (address - mapping.addresses.start).checked_add(mapping.offset)?;
        Some((mapping, offset))
    }

    fn read_function(&self, address: u64) -> Option<NativeFunction> {
        let (mapping, offset) = self.locate(address)?;
        let file = self.process.open_mapped(&mapping);
        let name = file
            .as_ref()
            .and_then(|file| with_elf(file, offset, symbol_name));
        Some(NativeFunction {
            address,
            library: mapping.path.to_string_lossy().into_owned(),
            name,
            offset,
            file,
        })
    }

    fn read_rule(&self, instruction: u64, tables: &mut Option<UnwindTables>) -> Option<UnwindRule> {
        tables.take_if(|tables| !tables.addresses.contains(&instruction));
        if tables.is_none() {
            let (mapping, offset) = self.locate(instruction)?;
            let file = self.process.open_mapped(&mapping)?;
            *tables = with_elf(&file, offset, |elf, linked| {
                let section = |name: &str| {
                    let section = elf.section_by_name(name)?;
                    let (offset, length) = section
                        .file_range()
                        .filter(|range| range.1 <= SECTION_LIMIT)?;
                    let mut bytes = vec![0; length as usize];
                    file.read_exact_at(&mut bytes, offset).ok()?;
                    Some((section.address(), bytes))
                };
                Some(UnwindTables {
                    addresses: mapping.addresses.clone(),
                    bias: instruction.wrapping_sub(linked),
                    frames: section(".eh_frame")?,
                    index: section(".eh_frame_hdr"),
                })
            });
        }
        tables.as_ref()?.rule(instruction)
    }
}

/// Calls `read` with the library and the address that the linker gave to `offset`.
fn with_elf<T>(
    file: &File,
    offset: u64,
    read: impl FnOnce(&Elf<'_>, u64) -> Option<T>,
) -> Option<T> {
    let cache = ReadCache::new(file);
    tables_are_bounded(&cache)?.then_some(())?;
    let elf = Elf::parse(&cache).ok()?;
    let linked = elf.segments().find_map(|segment| {
        let (start, length) = segment.file_range();
        let inside = offset.checked_sub(start).filter(|&it| it < length)?;
        inside.checked_add(segment.address())
    })?;
    read(&elf, linked)
}

/// Parsing reads the symbol tables whole, and a sparse file can claim any size for them.
fn tables_are_bounded(cache: &ReadCache<&File>) -> Option<bool> {
    let header = FileHeader64::<object::Endianness>::parse(cache).ok()?;
    let endian = header.endian().ok()?;
    if header.e_shnum(endian) == 0 || header.e_phnum(endian) == PN_XNUM {
        return None;
    }
    let sections = header.sections(endian, cache).ok()?;
    Some(sections.iter().all(|section| {
        section.sh_size(endian) <= SECTION_LIMIT
            || matches!(section.sh_type(endian), SHT_PROGBITS | SHT_NOBITS)
    }))
}

fn symbol_name(elf: &Elf<'_>, linked: u64) -> Option<String> {
    let symbols = elf.dynamic_symbols().chain(elf.symbols());
    let names =
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() == linked);
    // libc has aliases such as `__nanosleep`, and the plain one is the one that people know.
    let name = names
        .filter_map(|symbol| symbol.name().ok())
        .min_by_key(|name| name.starts_with('_'))?;
    let demangled = name
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok());
    Some(demangled.flatten().unwrap_or_else(|| name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_libraries_are_told_from_an_applications_own() {
        let is_system = is_system_library;
        let system = [
            "/usr/lib/x86_64-linux-gnu/libssl.so.3",
            "/lib/ld-musl-x86_64.so.1",
            "/usr/lib64/glibc-hwcaps/x86-64-v3/libz.so.1",
            "/usr/local/lib/libuv.so.1",
            "/nix/store/abc-glibc-2.40/lib/libc.so.6",
            "/opt/runtime/libpthread-2.28.so",
        ];
        let own = [
            "/tmp/librocksdbjni123.so",
            "/app/lib/libcodec.so",
            "/usr/lib/shop/libshop.so",
            "/usr/lib/x86_64-linux-gnu/jni/libsqlitejdbc.so",
        ];
        assert_eq!(
            (system.map(is_system), own.map(is_system)),
            ([true; 6], [false; 4])
        );
    }
}
