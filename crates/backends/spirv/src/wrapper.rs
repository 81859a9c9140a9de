//! The new entry point, and the declarations that it needs. In GLSL:
//!
//! ```glsl
//! void main() {
//!     uint64_t start = clockRealtimeEXT();
//!     if (index == 0) raise(record[0], ~start);
//!     uint since = uint(start) - (count - index <= LAST_WORKGROUPS ? briefTicks : 0);
//!     original();
//!     uint64_t end = clockRealtimeEXT();
//!     if (uint(end) - since >= briefTicks) raise(record[1], end);
//! }
//! ```
//!
//! `index` is the workgroup's among `count`. Only `since` holds a register while the program's code runs.

use rspirv::dr::{self, Builder, ModuleHeader, Operand};
use rspirv::spirv::{
    BuiltIn, Capability, Decoration, FunctionControl, MemoryModel, Op, Scope, SelectionControl,
    StorageClass,
};

use crate::entry_point::{EntryPoint, Variable};
use crate::module::{Module, VERSION_1_4, VERSION_1_5};
use crate::{LAST_WORKGROUPS, Options};

type Result<T> = std::result::Result<T, dr::Error>;

pub const CAPABILITIES: [Capability; 5] = [
    Capability::Int64,
    Capability::Int64Atomics,
    Capability::GroupNonUniform,
    Capability::ShaderClockKHR,
    Capability::PhysicalStorageBufferAddresses,
];

/// What joins the program's module.
pub struct Additions {
    /// New instructions, by section. Its bound covers both modules.
    pub module: dr::Module,
    pub function: u32,
    /// Variables that the entry point's interface must gain.
    pub interface: Vec<u32>,
    /// Types that are declared here under the program's ids, since a module may hold each only once.
    pub moved_types: [u32; 4],
    /// The push constants' new type. If the program has some, it is still to be declared.
    pub block: u32,
    pub u64: u32,
}

struct Writer {
    code: Builder,
    bool: u32,
    u32: u32,
    u64: u32,
    uvec3: u32,
    interface: Vec<u32>,
}

/// Where the record's address is: a variable, and a member of it.
#[derive(Clone, Copy)]
struct Address(u32, u32);

pub fn build(module: &Module, entry: &EntryPoint, options: Options) -> Result<Additions> {
    let mut writer = Writer::new(module);
    writer.require(module);
    let (block, address) = writer.push_constants(entry, options.push_offset);
    if module.version >= VERSION_1_4 {
        writer.interface.push(address.0);
    }
    let function = writer.wrapper(entry, address, options.brief_ticks)?;
    let Writer { code, bool, u32, u64, uvec3, interface } = writer;
    let moved_types = [bool, u32, u64, uvec3];
    Ok(Additions { module: code.module(), function, interface, moved_types, block, u64 })
}

impl Writer {
    fn new(module: &Module) -> Self {
        let header = Some(ModuleHeader::new(module.bound));
        let mut code = Builder::new_from_module(dr::Module { header, ..dr::Module::new() });
        let bool = code.type_bool_id(module.type_id(Op::TypeBool, &[]));
        let [u32, u64] =
            [32, 64].map(|bits| code.type_int_id(module.type_id(Op::TypeInt, &[bits, 0]), bits, 0));
        let uvec3 = code.type_vector_id(module.type_id(Op::TypeVector, &[u32, 3]), u32, 3);
        Self { code, bool, u32, u64, uvec3, interface: Vec::new() }
    }

    fn require(&mut self, module: &Module) {
        for capability in CAPABILITIES {
            if !module.declared(Op::Capability).any(|operands| operands == [capability as u32]) {
                self.code.capability(capability);
            }
        }
        let addresses = (module.version < VERSION_1_5).then_some("SPV_KHR_physical_storage_buffer");
        for extension in ["SPV_KHR_shader_clock"].into_iter().chain(addresses) {
            if !module.has_extension(extension) {
                self.code.extension(extension);
            }
        }
    }

    /// The program's own block type may have other uses, so it is copied and not changed.
    fn push_constants(&mut self, entry: &EntryPoint, offset: u32) -> (u32, Address) {
        let block = self.code.id();
        let address = match &entry.block {
            Some(theirs) => Address(theirs.variable, theirs.members.len() as u32),
            None => {
                self.code.type_struct_id(Some(block), [self.u64]);
                self.code.decorate(block, Decoration::Block, []);
                Address(self.variable(StorageClass::PushConstant, block), 0)
            }
        };
        let offset = [Operand::LiteralBit32(offset)];
        self.code.member_decorate(block, address.1, Decoration::Offset, offset);
        (block, address)
    }

    fn variable(&mut self, class: StorageClass, pointee: u32) -> u32 {
        let pointer = self.code.type_pointer(None, class, pointee);
        self.code.variable(pointer, None, class, None)
    }

    fn built_in(&mut self, theirs: Option<Variable>, built_in: BuiltIn) -> Variable {
        theirs.unwrap_or_else(|| {
            let id = self.variable(StorageClass::Input, self.uvec3);
            self.code.decorate(id, Decoration::BuiltIn, [Operand::BuiltIn(built_in)]);
            self.interface.push(id);
            Variable { id, pointee: self.uvec3 }
        })
    }

    fn wrapper(&mut self, entry: &EntryPoint, address: Address, brief_ticks: u32) -> Result<u32> {
        let grid = (brief_ticks > 0).then(|| {
            let [id, count] = entry.grid;
            (self.built_in(id, BuiltIn::WorkgroupId), self.built_in(count, BuiltIn::NumWorkgroups))
        });
        // Under Vulkan's memory model, the device's scope would need one more feature.
        let is_vulkan = entry.memory_model == MemoryModel::Vulkan as u32;
        let scope = if is_vulkan { Scope::QueueFamily } else { Scope::Device };
        let (void, control) = (entry.return_type, FunctionControl::NONE);
        let function = self.code.begin_function(void, None, control, entry.function_type)?;
        self.code.begin_block(None)?;

        let start = self.clock()?;
        let thinning =
            grid.map(|(id, count)| self.thin(id, count, start, brief_ticks)).transpose()?;
        let (is_first, since) = thinning.unzip();
        self.only_if(is_first, |writer| {
            let inverted = writer.code.not(writer.u64, None, start)?;
            writer.raise(address, 0, scope, inverted)
        })?;

        self.code.function_call(void, None, entry.function, [])?;

        let end = self.clock()?;
        let matters = since.map(|since| self.took(since, end, brief_ticks)).transpose()?;
        self.only_if(matters, |writer| writer.raise(address, 1, scope, end))?;

        self.code.ret()?;
        self.code.end_function()?;
        Ok(function)
    }

    fn constant(&mut self, value: u32) -> u32 {
        self.code.constant_bit32(self.u32, value)
    }

    fn clock(&mut self) -> Result<u32> {
        let scope = self.constant(Scope::Device as u32);
        self.code.read_clock_khr(self.u64, None, scope)
    }

    /// Whether this workgroup is the first, and the time from which its length counts. For the last
    /// ones that is so early that they never seem brief.
    fn thin(
        &mut self,
        id: Variable,
        count: Variable,
        start: u32,
        brief_ticks: u32,
    ) -> Result<(u32, u32)> {
        let ([x, y, z], [width, height, depth]) = (self.load(id)?, self.load(count)?);
        let [zero, last, brief] = [0, LAST_WORKGROUPS, brief_ticks].map(|it| self.constant(it));
        let Self { code, bool, u32, .. } = self;
        // In a grid that overflows these, a few more workgroups write, which does no harm.
        let (mut index, mut count) = (z, depth);
        for (at, size) in [(y, height), (x, width)] {
            let before = code.i_mul(*u32, None, index, size)?;
            index = code.i_add(*u32, None, before, at)?;
            count = code.i_mul(*u32, None, count, size)?;
        }
        let left = code.i_sub(*u32, None, count, index)?;
        let is_last = code.u_less_than_equal(*bool, None, left, last)?;
        let head_start = code.select(*u32, None, is_last, brief, zero)?;
        let start = code.u_convert(*u32, None, start)?;
        Ok((code.i_equal(*bool, None, index, zero)?, code.i_sub(*u32, None, start, head_start)?))
    }

    fn took(&mut self, since: u32, end: u32, ticks: u32) -> Result<u32> {
        let end = self.code.u_convert(self.u32, None, end)?;
        let (elapsed, ticks) = (self.code.i_sub(self.u32, None, end, since)?, self.constant(ticks));
        self.code.u_greater_than_equal(self.bool, None, elapsed, ticks)
    }

    fn load(&mut self, variable: Variable) -> Result<[u32; 3]> {
        let mut vector = self.code.load(variable.pointee, None, variable.id, None, [])?;
        if variable.pointee != self.uvec3 {
            vector = self.code.bitcast(self.uvec3, None, vector)?;
        }
        let mut component = |axis| self.code.composite_extract(self.u32, None, vector, [axis]);
        Ok([component(0)?, component(1)?, component(2)?])
    }

    /// If there is a record, one invocation of the subgroup raises a word of it to `value`.
    fn raise(&mut self, address: Address, word: u64, scope: Scope, value: u32) -> Result<()> {
        let (u64, Address(variable, member)) = (self.u64, address);
        let [member, subgroup, scope, relaxed] =
            [member, Scope::Subgroup as u32, scope as u32, 0].map(|it| self.constant(it));
        let [null, offset] = [0, 8 * word].map(|it| self.code.constant_bit64(u64, it));
        let pointer = self.code.type_pointer(None, StorageClass::PushConstant, u64);
        let pushed = self.code.access_chain(pointer, None, variable, [member])?;
        let record = self.code.load(u64, None, pushed, None, [])?;
        let exists = self.code.i_not_equal(self.bool, None, record, null)?;
        let is_elected = self.code.group_non_uniform_elect(self.bool, None, subgroup)?;
        let writes = self.code.logical_and(self.bool, None, exists, is_elected)?;
        self.only_if(Some(writes), |Self { code, .. }| {
            let address = code.i_add(u64, None, record, offset)?;
            let pointer = code.type_pointer(None, StorageClass::PhysicalStorageBuffer, u64);
            let target = code.convert_u_to_ptr(pointer, None, address)?;
            code.atomic_u_max(u64, None, target, scope, relaxed, value).map(drop)
        })
    }

    /// Without a condition, the body always runs.
    fn only_if(
        &mut self,
        condition: Option<u32>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(condition) = condition else { return body(self) };
        let (then, after) = (self.code.id(), self.code.id());
        self.code.selection_merge(after, SelectionControl::NONE)?;
        self.code.branch_conditional(condition, then, after, [])?;
        self.code.begin_block(Some(then))?;
        body(self)?;
        self.code.branch(after)?;
        self.code.begin_block(Some(after)).map(drop)
    }
}
