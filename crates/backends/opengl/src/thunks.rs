//! The addresses that the program calls in place of a library's functions.
//!
//! A process may hold several OpenGL libraries, so each pair of a function and its original address
//! gets a thunk of its own. All thunks save the argument registers and call one function, which reads
//! the arguments by the positions that the registry gives.

use crate::functions::{Function, Parameter};
use crate::{draw_thunks, hooks};
use rustc_hash::FxHashMap;
use std::arch::naked_asm;
use std::sync::{Mutex, OnceLock};
use warpglass_runtime::{lock, warn};

const THUNKS: usize = 8192;
const THUNK_BYTES: usize = 16;

const WORD_REGISTERS: usize = if cfg!(target_arch = "aarch64") { 8 } else { 6 };
const FLOAT_REGISTERS: usize = 8;

/// What one thunk stands for.
struct Slot {
    function: &'static Function,
    original: usize,
    /// The `GetProcAddress` that belongs with the original, or 0.
    get_proc_address: usize,
}

static SLOTS: [OnceLock<Slot>; THUNKS] = [const { OnceLock::new() }; THUNKS];

/// The address to hand out for `function`, whose own address is `original`.
pub fn wrap(function: &'static Function, original: usize, get_proc_address: usize) -> usize {
    static KNOWN: Mutex<Option<FxHashMap<(&str, usize), usize>>> = Mutex::new(None);
    let first = first_thunk();
    let is_thunk = (first..first + THUNKS * THUNK_BYTES).contains(&original);
    if original == 0 || is_thunk || draw_thunks::is_thunk(original) {
        return original;
    }
    let mut known = lock(&KNOWN);
    let known = known.get_or_insert_default();
    let index = known.len();
    *known.entry((function.name, original)).or_insert_with(|| {
        let Some(slot) = SLOTS.get(index) else {
            if index == THUNKS {
                warn("this process has too many OpenGL libraries, so some calls are not recorded");
            }
            return original;
        };
        slot.get_or_init(|| Slot { function, original, get_proc_address });
        let general = first + index * THUNK_BYTES;
        draw_thunks::shorten(function, original, general).unwrap_or(general)
    })
}

fn first_thunk() -> usize {
    (thunks as *const () as usize).next_multiple_of(THUNK_BYTES)
}

#[repr(C)]
struct Registers {
    words: [usize; WORD_REGISTERS],
    floats: [f64; FLOAT_REGISTERS],
}

/// A call that the program is making.
pub struct Call<'a> {
    pub function: &'static Function,
    slot: &'static Slot,
    registers: &'a Registers,
    /// The arguments that found no register.
    stack: &'a [usize],
}

impl Call<'_> {
    /// The argument at `position` among those that are not floats. Above the width of its type, its
    /// bits are undefined.
    #[inline]
    pub fn word(&self, position: usize) -> usize {
        match position.checked_sub(WORD_REGISTERS) {
            None => self.registers.words[position],
            Some(at) => self.stack[at],
        }
    }

    /// An argument of 32 bits.
    #[inline]
    pub fn int(&self, position: usize) -> u32 {
        self.word(position) as u32
    }

    /// The `GLfloat` at `position` among the floats. It lies in the low half of its register.
    pub fn float(&self, position: usize) -> f32 {
        f32::from_bits(self.registers.floats[position].to_bits() as u32)
    }

    #[inline]
    pub fn word_of(&self, parameter: Parameter) -> Option<usize> {
        self.function.position(parameter).map(|position| self.word(position))
    }

    #[inline]
    pub fn int_of(&self, parameter: Parameter) -> Option<u32> {
        self.word_of(parameter).map(|word| word as u32)
    }

    pub fn get_proc_address(&self) -> usize {
        self.slot.get_proc_address
    }

    /// Makes the call, with its arguments as they came.
    #[inline]
    pub fn pass_on(&self) -> usize {
        macro_rules! call {
            ($words:expr; $($index:literal)*) => {{
                let [a, b, c, d, e, f, g, h] = self.registers.floats;
                type Original = unsafe extern "C-unwind" fn(
                    f64, f64, f64, f64, f64, f64, f64, f64, $(call!(@word $index)),*
                ) -> usize;
                let original = std::mem::transmute::<usize, Original>(self.slot.original);
                original(a, b, c, d, e, f, g, h, $($words[$index]),*)
            }};
            (@word $index:literal) => { usize };
        }
        let mut words = [0; 18];
        words[..WORD_REGISTERS].copy_from_slice(&self.registers.words);
        // SAFETY: each register and stack slot gets what the program put there. In both calling
        // conventions a function ignores arguments past its own, and no hooked one returns a float.
        unsafe {
            if self.stack.is_empty() {
                return call!(words; 0 1 2 3 4 5 6 7);
            }
            words[WORD_REGISTERS..][..self.stack.len()].copy_from_slice(self.stack);
            call!(words; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17)
        }
    }
}

/// The driver may run the program's callbacks, whose exceptions pass through here.
unsafe extern "C-unwind" fn enter(
    thunk: usize,
    registers: &Registers,
    stack: *const usize,
) -> usize {
    let slot =
        SLOTS[(thunk - first_thunk()) / THUNK_BYTES].get().expect("the thunk was handed out");
    let function = slot.function;
    let on_stack = usize::from(function.words).saturating_sub(WORD_REGISTERS)
        + usize::from(function.floats).saturating_sub(FLOAT_REGISTERS);
    // SAFETY: the caller has put that many arguments there, and they are valid for the function.
    unsafe {
        let stack = std::slice::from_raw_parts(stack, on_stack);
        hooks::run(&Call { function, slot, registers, stack })
    }
}

/// Each thunk notes an address inside itself, and jumps to the code that they share.
// SAFETY: the stack is aligned at the call, and is as the caller left it at the return.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".rept {count}",
        ".balign 16",
        "endbr64; lea r11, [rip]; jmp 2f",
        ".endr",
        "2: sub rsp, 120",
        ".cfi_adjust_cfa_offset 120",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "movq [rsp + 48], xmm0; movq [rsp + 56], xmm1; movq [rsp + 64], xmm2; movq [rsp + 72], xmm3",
        "movq [rsp + 80], xmm4; movq [rsp + 88], xmm5; movq [rsp + 96], xmm6; movq [rsp + 104], xmm7",
        "mov rdi, r11; mov rsi, rsp; lea rdx, [rsp + 128]",
        "call {enter}",
        "add rsp, 120",
        ".cfi_adjust_cfa_offset -120",
        "ret",
        ".cfi_endproc",
        count = const THUNKS,
        enter = sym enter,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        ".rept {count}",
        ".balign 16",
        "hint #34; adr x16, .; b 2f",
        ".endr",
        "2: stp x29, x30, [sp, #-144]!",
        ".cfi_adjust_cfa_offset 144; .cfi_offset x29, -144; .cfi_offset x30, -136",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]",
        "stp d0, d1, [sp, #80]; stp d2, d3, [sp, #96]; stp d4, d5, [sp, #112]; stp d6, d7, [sp, #128]",
        "mov x0, x16; add x1, sp, #16; add x2, sp, #144",
        "bl {enter}",
        "ldp x29, x30, [sp], #144",
        ".cfi_adjust_cfa_offset -144; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        count = const THUNKS,
        enter = sym enter,
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::functions::FUNCTIONS;

    #[test]
    fn no_function_has_more_arguments_than_are_passed_on() {
        assert!(FUNCTIONS.iter().all(|it| it.words + it.floats.saturating_sub(8) <= 18));
    }

    #[test]
    fn words_and_floats_reach_the_original_from_registers_and_the_stack() {
        type DrawTexture =
            extern "C" fn(u32, u32, f32, f32, f32, f32, f32, f32, f32, f32, f32) -> usize;
        #[allow(clippy::too_many_arguments, reason = "this is glDrawTextureNV")]
        extern "C" fn original(
            a: u32,
            b: u32,
            c: f32,
            _: f32,
            _: f32,
            _: f32,
            _: f32,
            _: f32,
            _: f32,
            j: f32,
            k: f32,
        ) -> usize {
            ((a * 10 + b) as f32 * 1000.0 + c * 100.0 + j * 10.0 + k) as usize
        }
        let function = Function::named(b"glDrawTextureNV").unwrap();
        let thunk = wrap(function, original as *const () as usize, 0);
        assert_eq!(wrap(function, thunk, 0), thunk);
        // SAFETY: a thunk has the signature of its original.
        let thunk = unsafe { std::mem::transmute::<usize, DrawTexture>(thunk) };
        assert_eq!(thunk(1, 2, 3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0, 5.0), 12345);
    }
}
