//! Keeps the programs that can be preempted off the kernel's private eBPF stacks.
//!
//! From Linux 6.13, a function with 64 bytes of stack or more may get a per-CPU stack
//! (`BPF_PRIV_STACK_MIN_SIZE` in kernel/bpf/verifier.c). A uprobe can be preempted by another run of
//! itself, which then overwrites its frame and can panic the host.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Symbol, SymbolKind};

/// The kernel rounds a depth up to a multiple of 16 bytes, so this is the most that stays under 64.
const MAX_BYTES: i64 = 48;
const PREEMPTIBLE_SECTIONS: [&str; 2] = ["uprobe", "uretprobe"];

/// The encodings are those of Documentation/bpf/standardization/instruction-set.rst.
const INSTRUCTION_BYTES: usize = 8;
const FRAME_POINTER: usize = 10;
const CLASS_BITS: u8 = 0x07;
const LOAD: u8 = 0x01;
const STORES: [u8; 2] = [0x02, 0x03];
const ADD_CONSTANT: u8 = 0x07;
const MOVE: u8 = 0xbf;
const CALL: u8 = 0x85;
/// A call with this in its source register field calls a function of the program, not a helper.
const LOCAL_CALL: usize = 1;

pub fn check(object: &[u8]) -> Result<()> {
    check_sections(object, &PREEMPTIBLE_SECTIONS)
}

fn check_sections(object: &[u8], prefixes: &[&str]) -> Result<()> {
    let file = File::parse(object)?;
    let is_program = |function: &Symbol<'_, '_>| {
        let section = function
            .section_index()
            .and_then(|index| file.section_by_index(index).ok());
        section.is_some_and(|section| {
            prefixes
                .iter()
                .any(|prefix| section.name().is_ok_and(|name| name.starts_with(prefix)))
        })
    };
    let mut pending = Vec::from_iter(functions(&file).filter(is_program));
    ensure!(
        !pending.is_empty(),
        "the eBPF object has no program in a section of {prefixes:?}"
    );
    let mut seen = HashSet::new();
    while let Some(function) = pending.pop() {
        if seen.insert(function.index()) {
            let bytes = measure_stack(&file, &function, &mut pending)?;
            ensure!(
                bytes <= MAX_BYTES,
                "{} uses {bytes} bytes of stack in a program that can be preempted; keep it to {MAX_BYTES}, or Linux 6.13 may give it a stack that its runs share",
                function.name()?
            );
        }
    }
    Ok(())
}

fn functions<'a>(file: &'a File<'a>) -> impl Iterator<Item = Symbol<'a, 'a>> {
    file.symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
}

/// Returns how much stack the function uses, and adds the functions that it calls to `callees`.
fn measure_stack<'a>(
    file: &'a File<'a>,
    function: &Symbol<'a, 'a>,
    callees: &mut Vec<Symbol<'a, 'a>>,
) -> Result<i64> {
    let section = file.section_by_index(
        function
            .section_index()
            .context("a function is in no section")?,
    )?;
    let code = section
        .data_range(function.address(), function.size())?
        .context("a function has no code")?;
    let mut bytes = 0;
    // The registers that have been given a copy of the frame pointer.
    let mut is_copy = [false; 16];
    for (address, instruction) in (function.address()..)
        .step_by(INSTRUCTION_BYTES)
        .zip(code.as_chunks::<INSTRUCTION_BYTES>().0)
    {
        let [operation, registers, offset_0, offset_1, constant @ ..] = *instruction;
        let target = usize::from(registers & 15);
        let source = usize::from(registers >> 4);
        let offset = i64::from(i16::from_le_bytes([offset_0, offset_1]));
        let constant = i64::from(i32::from_le_bytes(constant));
        let class = operation & CLASS_BITS;
        if class == LOAD && source == FRAME_POINTER
            || STORES.contains(&class) && target == FRAME_POINTER
        {
            bytes = bytes.max(-offset);
        } else if operation == MOVE {
            is_copy[target] = source == FRAME_POINTER;
        } else if operation == ADD_CONSTANT && std::mem::take(&mut is_copy[target]) {
            bytes = bytes.max(-constant);
        } else if operation == CALL && source == LOCAL_CALL {
            let relocation = section.relocations().find(|(at, _)| *at == address);
            let (section, base) = match relocation.map(|(_, relocation)| relocation.target()) {
                Some(RelocationTarget::Symbol(index)) => {
                    let symbol = file.symbol_by_index(index)?;
                    (symbol.section_index(), symbol.address())
                }
                _ => (Some(section.index()), address),
            };
            let start = base.wrapping_add_signed((constant + 1) * INSTRUCTION_BYTES as i64);
            let callee =
                functions(file).find(|it| (it.section_index(), it.address()) == (section, start));
            callees.push(callee.context("a call leads to no function")?);
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: &[u8] = include_bytes!("../../profiler-user/src/kernel/probes.x86_64.bpf.o");

    #[test]
    fn the_uprobe_passes_and_the_probes_on_the_scheduler_would_not() {
        let object = OBJECT.to_vec();
        check(&object).unwrap();
        let error = check_sections(&object, &["tp_btf"]).unwrap_err();
        assert!(error.to_string().contains("bytes of stack"), "{error}");
    }
}
