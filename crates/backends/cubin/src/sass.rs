//! The fields of an instruction, which has 128 bits from Volta on.

use crate::opcodes;
use warpglass_trace::code::{self, Access, InstructionClass as Class};

pub const BYTES: usize = 16;
/// In a field that names a predicate, the one that is always true. In one that names a scoreboard, none.
const NONE: u128 = 7;
/// The number of that register.
const STACK_POINTER: u128 = 1;
const HOPPER: u32 = 90;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub bytes: [u8; BYTES],
    pub class: Class,
}

impl Instruction {
    pub fn decode(bytes: [u8; BYTES], architecture: u32) -> Self {
        let unknown = Self { bytes, class: Class::Other };
        let known = opcodes::find(unknown.opcode(), architecture);
        known.map_or(unknown, |(_, class)| Self { bytes, class })
    }

    fn field(self, first: u32, length: u32) -> u128 {
        (u128::from_le_bytes(self.bytes) >> first) & ((1 << length) - 1)
    }

    pub fn opcode(self) -> u16 {
        self.field(0, 9) as u16
    }

    /// The scoreboards that it holds until its result has come or its operands are read, as a mask.
    pub fn scoreboards_set(self) -> u8 {
        let mask = |number: u128| if number == NONE { 0_u8 } else { 1 << number };
        mask(self.field(110, 3)) | mask(self.field(113, 3))
    }

    /// The scoreboards that must be free before it is issued.
    pub fn scoreboards_awaited(self) -> u8 {
        self.field(116, 6) as u8
    }

    /// For a branch, how many instructions it skips. That is negative if it goes back.
    pub fn jump(self, architecture: u32) -> Option<i64> {
        let high = (self.field(34, 48) as i64) << 16 >> 16;
        let words =
            if architecture >= HOPPER { high << 8 | self.field(16, 8) as i64 } else { high };
        (self.opcode() == opcodes::BRANCH).then_some(words / 4)
    }

    /// Whether the next instruction can follow it.
    pub fn falls_through(self) -> bool {
        let is_certain = self.field(12, 4) == NONE && self.field(87, 4) == NONE;
        match self.opcode() {
            // These bits make a branch depend on whether the warp has diverged.
            opcodes::BRANCH => !is_certain || self.field(32, 2) != 0,
            opcodes::EXIT | opcodes::RETURN => !is_certain,
            _ => true,
        }
    }

    fn access(self, name: &str) -> Option<Access> {
        let writes = match name {
            "LD" | "LDG" | "LDGSTS" | "LDL" | "LDS" => false,
            "ST" | "STG" | "STL" | "STS" => true,
            _ => return None,
        };
        let bytes = match self.opcode() {
            opcodes::WIDE_LOAD | opcodes::WIDE_STORE => 32,
            _ => *[1, 1, 2, 2, 4, 8, 16].get(self.field(73, 3) as usize)?,
        };
        let is_fixed = self.class == Class::Local && self.field(24, 8) == STACK_POINTER;
        Some(Access { bytes, writes, is_fixed })
    }

    /// As the trace holds it: with its offset and its operation, and without operands.
    pub fn describe(self, index: usize, architecture: u32) -> code::Instruction {
        let known = opcodes::find(self.opcode(), architecture);
        let name =
            known.map_or_else(|| format!("opcode {:#x}", self.opcode()), |it| it.0.to_owned());
        let access = self.access(&name);
        let bits = access.map(|it| format!(".{}", 8 * u32::from(it.bytes)));
        code::Instruction {
            text: format!("{:04x}  {name}{}", index * BYTES, bits.unwrap_or_default()),
            class: self.class,
            operations: 1,
            access,
            ..Default::default()
        }
    }
}
