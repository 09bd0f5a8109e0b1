//! Describes the system call that a carrier sleeps in.

use std::net::{IpAddr, SocketAddr};

use pinwatch_ebpf::abi::{Descriptor, Registers, Sleep};
use pinwatch_ebpf::syscall;

use crate::model::{Endpoint, EndpointKind, Futex, Syscall};
use crate::process::{MemorySnapshot, Process};

/// `None` for a sleep outside any system call, as in a page fault.
pub fn describe(process: &Process, sleep: &Sleep, memory: &MemorySnapshot) -> Option<Syscall> {
    let Sleep {
        registers,
        descriptor,
        ..
    } = sleep;
    let number = u32::try_from(registers.syscall).ok()?;
    let open_file = || {
        let is_file = descriptor.inode != 0 && descriptor.family == 0;
        is_file.then(|| {
            process.descriptor_path(sleep.header.tid, descriptor.number, Some(descriptor.inode))
        })?
    };
    let futex = Futex {
        address: registers.arguments[0],
        outcome: None,
        waker_tid: None,
        waker: None,
    };
    Some(Syscall {
        number,
        name: crate::arch::syscall_name(number).map(str::to_owned),
        futex: (registers.syscall == syscall::FUTEX).then_some(futex),
        path: syscall::path_argument(registers).map_or_else(open_file, |path| memory.string(path)),
        peer: peer(descriptor).map(|peer| peer.to_string()),
    })
}

/// The socket, pipe or file that a call is on.
pub fn endpoint(call: &Syscall, registers: &Registers) -> Option<Endpoint> {
    let descriptor =
        syscall::takes_descriptor(registers.syscall).then_some(registers.arguments[0] as u32);
    let socket = call.peer.clone().map(|name| Endpoint {
        kind: EndpointKind::Socket,
        name,
        descriptor,
    });
    socket.or_else(|| Some(Endpoint::of_path(call.path.clone()?, descriptor)))
}

/// A socket that is not connected has port zero.
fn peer(descriptor: &Descriptor) -> Option<SocketAddr> {
    let address = match descriptor.family.into() {
        libc::AF_INET => IpAddr::from(*descriptor.peer_address.first_chunk::<4>()?),
        _ => IpAddr::from(descriptor.peer_address).to_canonical(),
    };
    (descriptor.peer_port != 0)
        .then(|| SocketAddr::new(address, u16::from_be(descriptor.peer_port)))
}
