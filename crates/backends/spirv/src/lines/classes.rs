//! The sort of work that each instruction does, from its opcode and its types.

use super::operands::{grammar, typed_result};
use crate::module::Module;
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};
use warpglass_trace::code::InstructionClass as Class;

pub const GLSL: &str = "GLSL.std.450";

/// A scalar, vector or matrix.
#[derive(Clone, Copy)]
pub struct Numeric {
    /// `f`, `i` or `u` for floating-point, signed or unsigned numbers, and `b` for truth values.
    pub letter: char,
    pub bits: u32,
    pub components: u32,
}

/// What is known of a module's types and values.
#[derive(Default)]
pub struct Types {
    numeric: FxHashMap<u32, Numeric>,
    /// The storage class of each pointer type, and what it points to.
    pointers: FxHashMap<u32, (u32, Option<u32>)>,
    of_values: FxHashMap<u32, u32>,
    /// Storage buffers of the old sort, whose storage class is `Uniform`: their types, and pointers
    /// into them.
    buffer_blocks: FxHashSet<u32>,
}

impl Types {
    pub fn of(module: &Module) -> Self {
        let mut types = Self::default();
        for instruction in module.declarations.iter().chain(&module.code) {
            instruction.op.inspect(|&op| types.add(op, instruction.operands()));
        }
        types
    }

    fn add(&mut self, op: Op, operands: &[u32]) {
        const BUFFER_BLOCK: u32 = Decoration::BufferBlock as u32;
        self.of_values.extend(typed_result(op, operands));
        let scalar = |id, letter, bits| Some((id, Numeric { letter, bits, components: 1 }));
        let numeric = match (op, operands) {
            (Op::TypeBool, &[id]) => scalar(id, 'b', 1),
            (Op::TypeInt, &[id, bits, sign]) => scalar(id, if sign == 0 { 'u' } else { 'i' }, bits),
            (Op::TypeFloat, &[id, bits, ..]) => scalar(id, 'f', bits),
            (Op::TypeVector | Op::TypeMatrix, &[id, part, count]) => self
                .numeric(part)
                .map(|it| (id, Numeric { components: it.components.saturating_mul(count), ..it })),
            _ => None,
        };
        self.numeric.extend(numeric);
        if let (Op::TypePointer | Op::TypeUntypedPointerKHR, &[id, class, ref to @ ..]) =
            (op, operands)
        {
            self.pointers.insert(id, (class, to.first().copied()));
        }
        match (op, operands) {
            (Op::Decorate, &[id, BUFFER_BLOCK]) => _ = self.buffer_blocks.insert(id),
            (Op::TypeArray | Op::TypeRuntimeArray, &[id, from, ..])
            | (Op::TypePointer, &[id, _, from])
            | (Op::Variable, &[from, id, ..])
            | (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, &[_, id, from, ..])
                if self.buffer_blocks.contains(&from) =>
            {
                self.buffer_blocks.insert(id);
            }
            _ => {}
        }
    }

    pub fn numeric(&self, ty: u32) -> Option<Numeric> {
        self.numeric.get(&ty).copied()
    }

    fn of_value(&self, id: u32) -> Option<Numeric> {
        self.numeric(*self.of_values.get(&id)?)
    }

    /// How many words a literal of this value's type takes.
    pub fn words_of(&self, id: u32) -> Option<usize> {
        Some(if self.of_value(id)?.bits > 32 { 2 } else { 1 })
    }

    /// The type that a variable holds.
    pub fn pointee(&self, variable: u32) -> Option<u32> {
        self.pointers.get(self.of_values.get(&variable)?)?.1
    }

    /// `in_memory` if the pointer leads to the device's memory.
    fn access(&self, pointer: u32, in_memory: Class) -> Class {
        let pointer_type = self.of_values.get(&pointer).and_then(|ty| self.pointers.get(ty));
        match pointer_type.and_then(|&(class, _)| StorageClass::from_u32(class)) {
            Some(StorageClass::StorageBuffer | StorageClass::PhysicalStorageBuffer) => in_memory,
            Some(StorageClass::Uniform) if self.buffer_blocks.contains(&pointer) => in_memory,
            Some(StorageClass::Workgroup) => Class::Shared,
            _ => Class::Other,
        }
    }

    /// An instruction's class and its number of operations. An extended one is from `set`.
    pub fn classify(&self, op: Op, operands: &[u32], set: &str) -> (Class, u32) {
        let class = match (op, operands) {
            (Op::Load | Op::CooperativeMatrixLoadKHR, &[_, _, from, ..]) => {
                self.access(from, Class::Load)
            }
            (Op::Store | Op::CooperativeMatrixStoreKHR, &[to, ..]) => self.access(to, Class::Store),
            (Op::CopyMemory, &[to, from, ..]) => match self.access(to, Class::Store) {
                Class::Other => self.access(from, Class::Load),
                class => class,
            },
            (Op::ExtInst, &[_, _, _, number, ..]) if set == GLSL => of_function(number),
            _ => of_opcode(op),
        };
        if !matches!(class, Class::Arithmetic | Class::Special) {
            return (class, (class != Class::Other).into());
        }
        // A comparison or a dot product is as wide as what it is given.
        let argument = operands.get(if op == Op::ExtInst { 4 } else { 2 });
        let result = operands.first().and_then(|&ty| self.numeric(ty));
        let types = || result.into_iter().chain(argument.and_then(|&id| self.of_value(id)));
        let is_double = types().any(|ty| (ty.letter, ty.bits) == ('f', 64));
        let operations = types().map(|ty| ty.components).max().unwrap_or(1);
        (if is_double { Class::Double } else { class }, operations)
    }
}

fn of_function(number: u32) -> Class {
    use Glsl::*;
    match Glsl::from_u32(number) {
        Some(Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh)
        | Some(Atanh | Pow | Exp | Log | Exp2 | Log2 | Sqrt | InverseSqrt | MatrixInverse) => {
            Class::Special
        }
        _ => Class::Arithmetic,
    }
}

fn of_opcode(op: Op) -> Class {
    use Op::*;
    let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
    let name = grammar(op).map_or("", |entry| entry.opname);
    let begins = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match op {
        UDiv | SDiv | FDiv | UMod | SRem | SMod | FRem | FMod => Class::Special,
        ImageWrite => Class::Store,
        ImageRead | ImageFetch | ImageGather | ImageDrefGather => Class::Texture,
        BranchConditional | Switch => Class::Branch,
        ControlBarrier | MemoryBarrier => Class::Barrier,
        RayQueryProceedKHR => Class::Ray,
        SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => Class::Arithmetic,
        // The specification numbers conversions, arithmetic, logic and derivatives in runs.
        _ if within(ConvertFToU, QuantizeToF16) || within(SNegate, FwidthCoarse) => {
            Class::Arithmetic
        }
        _ if begins(&["ImageSample", "ImageSparse"]) => Class::Texture,
        _ if begins(&["Atomic"]) => Class::Atomic,
        _ if begins(&["Group", "Subgroup"]) => Class::Subgroup,
        _ if begins(&["CooperativeMatrixMul", "CooperativeVectorMatrixMul"]) => Class::Matrix,
        _ if begins(&["CooperativeMatrixLoad"]) => Class::Load,
        _ if begins(&["CooperativeMatrixStore"]) => Class::Store,
        _ => Class::Other,
    }
}
