//! Having the kernel copy the registers and the stack of a running thread, once on each request.
//!
//! A timer that ran all the time would be set again at each context switch, which a program can feel.

use super::super::memory::PAGE;
use super::super::modules::Position;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use warpglass_trace::HostNs;

/// The CPU time from a request to its sample. While the thread is in the kernel, it is interrupted this often.
const DELAY_NS: u64 = 200_000;

const STACK_BYTES: u32 = 32 << 10;
const RING_BYTES: usize = 64 << 10;
const MAPPED_BYTES: usize = PAGE as usize + RING_BYTES;

/// The frame pointer, the stack pointer and the instruction pointer.
const REGISTERS: u64 = 0b111 << 6;

pub struct Snapshot {
    pub at: HostNs,
    pub position: Position,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

pub struct PerfEvent {
    file: OwnedFd,
    mapping: *mut perf_event_mmap_page,
    is_armed: bool,
}

impl PerfEvent {
    /// With 0, the thread is the caller.
    pub fn open(thread: u32) -> io::Result<Self> {
        let mut wanted = perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
            sample_type: (perf::PERF_SAMPLE_TIME
                | perf::PERF_SAMPLE_REGS_USER
                | perf::PERF_SAMPLE_STACK_USER)
                .into(),
            sample_regs_user: REGISTERS,
            sample_stack_user: STACK_BYTES,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        wanted.__bindgen_anon_1.sample_period = DELAY_NS;
        wanted.set_disabled(1);
        wanted.set_exclude_kernel(1);
        wanted.set_exclude_hv(1);
        wanted.set_use_clockid(1);
        // SAFETY: the attributes are valid, the descriptor is new, and the mapping is of its ring.
        unsafe {
            let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
            let file = match perf_event_open_sys::perf_event_open(
                &mut wanted,
                thread.cast_signed(),
                -1,
                -1,
                flags,
            ) {
                ..0 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            };
            let access = libc::PROT_READ | libc::PROT_WRITE;
            match libc::mmap(
                std::ptr::null_mut(),
                MAPPED_BYTES,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            ) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                mapping => Ok(Self { file, mapping: mapping.cast(), is_armed: false }),
            }
        }
    }

    /// Asks for one sample, unless one is still to come.
    pub fn arm(&mut self) {
        // SAFETY: the descriptor is that of an event.
        let refresh = || unsafe { perf_event_open_sys::ioctls::REFRESH(self.file.as_raw_fd(), 1) };
        self.is_armed = self.is_armed || refresh() == 0;
    }

    /// The sample that has come since the last call.
    pub fn take(&mut self) -> Option<Snapshot> {
        // SAFETY: the ring follows the first page, and the kernel leaves alone what lies between the two
        // counters, which are aligned.
        let records = unsafe {
            let head =
                AtomicU64::from_ptr(&raw mut (*self.mapping).data_head).load(Ordering::Acquire);
            let tail = AtomicU64::from_ptr(&raw mut (*self.mapping).data_tail);
            let ring = self.mapping.cast::<u8>().add(PAGE as usize);
            let first = tail.load(Ordering::Relaxed) as usize % RING_BYTES;
            let len = (head.wrapping_sub(tail.load(Ordering::Relaxed)) as usize).min(RING_BYTES);
            let before_wrap = len.min(RING_BYTES - first);
            let parts = [(ring.add(first), before_wrap), (ring, len - before_wrap)];
            let records = parts.map(|(start, len)| std::slice::from_raw_parts(start, len)).concat();
            tail.store(head, Ordering::Release);
            records
        };
        let mut rest = &records[..];
        while let Some(&[a, b, c, d, _, _, low, high]) = rest.first_chunk() {
            let record = rest.split_off(..usize::from(u16::from_le_bytes([low, high])).max(8))?;
            if u32::from_le_bytes([a, b, c, d]) == perf::PERF_RECORD_SAMPLE {
                self.is_armed = false;
                return parse(&record[8..]);
            }
        }
        None
    }
}

fn parse(sample: &[u8]) -> Option<Snapshot> {
    let word = |index: usize| Some(u64::from_le_bytes(*sample.get(8 * index..)?.first_chunk()?));
    (word(1)? == u64::from(perf::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
    let (room, stack) = (word(5)? as usize, sample.get(48..)?);
    let len = u64::from_le_bytes(*stack.get(room..)?.first_chunk()?) as usize;
    let position = Position::new(word(4)?, word(3)?, word(2)?);
    Some(Snapshot { at: HostNs(word(0)?), position, stack: stack.get(..len)?.to_vec() })
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::munmap(self.mapping.cast(), MAPPED_BYTES) };
    }
}
