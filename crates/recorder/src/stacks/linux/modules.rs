//! The modules of a process, and unwinding through them.

use super::elf::{Bytes, FINGERPRINT_BYTES, Image};
use super::memory::Memory;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder};
use std::ops::Range;
use std::sync::OnceLock;
use warpglass_trace::{Module, ModuleId, Stack, StackCut, StackFrame, Stream};

pub type Cache = CacheX86_64;

/// A frame that unwinding has reached.
#[derive(Clone, Copy)]
pub struct Position {
    pub address: FrameAddress,
    pub registers: UnwindRegsX86_64,
}

impl Position {
    /// The innermost frame of a thread with these registers.
    pub fn new(instruction: u64, stack_pointer: u64, frame_pointer: u64) -> Self {
        let registers = UnwindRegsX86_64::new(instruction, stack_pointer, frame_pointer);
        Self { address: FrameAddress::from_instruction_pointer(instruction), registers }
    }
}

pub struct Loaded {
    pub code: Range<u64>,
    bias: u64,
    pub module: Module,
    /// A module is defined in the stream when a stack first has it.
    id: OnceLock<ModuleId>,
    fingerprint: (u64, Vec<u8>),
}

impl Loaded {
    /// Whether it has been neither unloaded, nor replaced by another at its address.
    #[inline]
    pub fn is_in(&self, memory: &mut impl Memory) -> bool {
        let ((address, expected), mut found) = (&self.fingerprint, [0; FINGERPRINT_BYTES]);
        let found = &mut found[..expected.len()];
        memory.read(*address, found).is_some() && found == expected
    }
}

#[derive(Default)]
pub struct Modules {
    /// In order of address.
    loaded: Vec<Loaded>,
    unwinder: UnwinderX86_64<Bytes>,
}

impl Modules {
    pub fn add(&mut self, path: String, is_program: bool, image: Image) {
        let Image { bias, code, build_id, fingerprint, sections } = image;
        let digits = build_id.iter().map(|byte| format!("{byte:02x}"));
        let module = Module { path, build_id: digits.collect(), is_program };
        self.unwinder.add_module(framehop::Module::new(
            String::new(),
            code.clone(),
            bias,
            sections,
        ));
        let place = self.loaded.partition_point(|other| other.code.start < code.start);
        self.loaded.insert(place, Loaded { code, bias, module, id: OnceLock::new(), fingerprint });
    }

    pub fn all(&self) -> &[Loaded] {
        &self.loaded
    }

    /// The module whose code holds `address`.
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Loaded> {
        let after = self.loaded.partition_point(|module| module.code.start <= address);
        self.loaded[..after].last().filter(|module| address < module.code.end)
    }

    pub fn frame(&self, address: u64, stream: &Stream) -> Option<StackFrame> {
        let loaded = self.find(address)?;
        let module = *loaded.id.get_or_init(|| stream.module(loaded.module.clone()));
        Some(StackFrame::Native { module, address: address.wrapping_sub(loaded.bias) })
    }

    /// Adds the address of the frame at `position` to `addresses`, and those of its callers up to the
    /// first in `stop`. If it fails, `position` is the frame that it could not get past. A module that
    /// `is_current` rejects counts as unknown code.
    #[inline]
    pub fn unwind(
        &self,
        position: &mut Position,
        (stack, cache): (&mut impl Memory, &mut Cache),
        (stop, is_current): (&Range<u64>, impl Fn(&Loaded) -> bool),
        addresses: &mut Vec<u64>,
    ) -> Result<(), StackCut> {
        let (mut read, mut code) = (|address| stack.word(address).ok_or(()), 0..0);
        loop {
            let Position { address, mut registers } = *position;
            let at = address.address_for_lookup();
            if stop.contains(&at) {
                return Ok(());
            }
            if !code.contains(&at) {
                code = self
                    .find(at)
                    .filter(|it| is_current(it))
                    .ok_or(StackCut::UnknownCode)?
                    .code
                    .clone();
            }
            if addresses.len() == Stack::MAX_DEPTH {
                return Err(StackCut::TooDeep);
            }
            addresses.push(at);
            let caller = self.unwinder.unwind_frame(address, &mut registers, cache, &mut read);
            let caller = caller.map_err(|_| StackCut::Unreadable)?;
            let Some(address) = caller.and_then(FrameAddress::from_return_address) else {
                return Ok(());
            };
            *position = Position { address, registers };
        }
    }
}
