//! The new entry point, and the functions that its copies call. In GLSL:
//!
//! ```glsl
//! void count(uint64_t entry) {
//!     uint threads = subgroupBallotBitCount(subgroupBallot(true));
//!     if (subgroupElect()) add(entry, weight * threads, weight);
//! }
//! void stop(uint64_t entry, uint start) {
//!     uint ticks = clock() - start;
//!     if (subgroupElect()) add(entry, weight * ticks, weight);
//! }
//! void main() {
//!     weight = period * (1 + others);
//!     if (phase == 0) counted();
//!     else if (phase == 1) { uint start = clock(); clocked(); stop(last_timer, start); }
//!     else original();
//! }
//! ```
//!
//! The phase is the same for a whole workgroup, because of barriers, and for a whole quad of fragments,
//! because of derivatives.

use super::copies::{self, Copy, emit};
use super::flow::{Flow, Probe};
use super::shader::Shader;
use super::table::{CALIBRATION, ENTRY_BYTES, FIRST_COUNTER, OTHERS, SAMPLE, SCRATCH};
use super::{Clock, Stage};
use crate::module::{VERSION_1_4, VERSION_1_5};
use crate::wrapper::CAPABILITIES;
use rspirv::dr::{self, Builder, ModuleHeader, Operand};
use rspirv::spirv::{
    BuiltIn, Capability, Decoration, FunctionControl, GroupOperation, MemoryModel, Op, Scope,
    SelectionControl, StorageClass,
};

type Result<T> = std::result::Result<T, dr::Error>;

/// From each size of a grid on, one workgroup in two to this power is counted, and one is clocked.
const PERIODS: [(u32, u32); 4] = [(0, 1), (128, 3), (1024, 6), (8192, 8)];

/// Tiles of two to this power pixels a side, which hold whole quads even at a coarse shading rate.
const TILE_BITS: u32 = 3;
/// One tile in this many is counted, and one is clocked.
const TILE_PERIOD: u32 = 32;
/// From one row of tiles to the next, those shift by this many, which spreads them evenly.
const TILE_SHIFT: u32 = 7;

/// What joins the program's module.
pub struct Additions {
    /// New instructions, by section. Its bound covers everything.
    pub module: dr::Module,
    pub copies: [Copy; 2],
    pub entry: u32,
    /// Variables that the entry point's interface must gain.
    pub interface: Vec<u32>,
}

struct Writer<'a> {
    shader: &'a Shader<'a>,
    code: Builder,
    address: u64,
    void: u32,
    bool: u32,
    u32: u32,
    u64: u32,
    /// Constants for scopes.
    clock: u32,
    subgroup: u32,
    atomics: u32,
    /// A variable that holds how many subgroups this one stands for.
    weight: u32,
    /// The built-in `HelperInvocation`, where that tells.
    helper: Option<u32>,
    interface: Vec<u32>,
}

pub fn build(shader: &Shader, flow: &Flow, address: u64, clock: Clock) -> Result<Additions> {
    let mut writer = Writer::new(shader, address, clock);
    writer.require();
    let (count, stop) = (writer.count_function()?, writer.stop_function()?);
    let first_timer = FIRST_COUNTER + flow.counters;

    let ids = copies::renumber(shader, || writer.code.id());
    let counted = copies::copy(shader, flow, ids, |words, probe| {
        if let Probe::Count(counter) = probe {
            let entry = writer.entry(FIRST_COUNTER + counter);
            emit(words, Op::FunctionCall, &[writer.void, writer.code.id(), count, entry]);
        }
    });
    let ids = copies::renumber(shader, || writer.code.id());
    let starts = Vec::from_iter(flow.timers.iter().map(|_| writer.code.id()));
    let clocked = copies::copy(shader, flow, ids, |words, probe| match probe {
        Probe::Count(_) => {}
        Probe::Start(timer) => {
            let wide = writer.code.id();
            emit(words, Op::ReadClockKHR, &[writer.u64, wide, writer.clock]);
            emit(words, Op::UConvert, &[writer.u32, starts[timer as usize], wide]);
        }
        Probe::Stop(timer) => {
            let (entry, start) = (writer.entry(first_timer + timer), starts[timer as usize]);
            emit(words, Op::FunctionCall, &[writer.void, writer.code.id(), stop, entry, start]);
        }
    });

    let [counted_entry, clocked_entry] = [&counted, &clocked].map(|copy| copy.ids[&shader.entry]);
    let last_timer = first_timer + flow.timers.len() as u32 - 1;
    let entry = writer.function(&[], |writer, _| {
        let (period, phase) = match shader.stage {
            Stage::Compute => writer.workgroup_phase()?,
            Stage::Fragment(_) => writer.tile_phase()?,
        };
        let [zero, one] = [0, 1].map(|it| writer.constant(it));
        let is_counted = writer.code.i_equal(writer.bool, None, phase, zero)?;
        let is_clocked = writer.code.i_equal(writer.bool, None, phase, one)?;
        let counting = |writer: &mut Writer| {
            let sample = writer.entry(SAMPLE);
            writer.code.store(writer.weight, one, None, [])?;
            writer.call(count, &[sample])?;
            writer.set_weight(period)?;
            writer.call(counted_entry, &[])
        };
        let clocking = |writer: &mut Writer| {
            writer.set_weight(period)?;
            writer.calibrate(stop)?;
            let (start, entry) = (writer.now()?, writer.entry(last_timer));
            writer.call(clocked_entry, &[])?;
            writer.call(stop, &[entry, start])
        };
        writer.choose(is_counted, counting, |writer| {
            writer.choose(is_clocked, clocking, |writer| writer.call(shader.entry, &[]))
        })
    })?;

    let Writer { code, interface, .. } = writer;
    let mut module = code.module();
    // A module may hold a type only once, so those that it has already were given its ids.
    module.types_global_values.retain(|it| it.result_id >= Some(shader.module.bound));
    Ok(Additions { module, copies: [counted, clocked], entry, interface })
}

impl<'a> Writer<'a> {
    fn new(shader: &'a Shader<'a>, address: u64, clock: Clock) -> Self {
        let module = &shader.module;
        let header = Some(ModuleHeader::new(module.bound));
        let mut code = Builder::new_from_module(dr::Module { header, ..dr::Module::new() });
        let void = code.type_void_id(module.type_id(Op::TypeVoid, &[]));
        let bool = code.type_bool_id(module.type_id(Op::TypeBool, &[]));
        let [u32, u64] =
            [32, 64].map(|bits| code.type_int_id(module.type_id(Op::TypeInt, &[bits, 0]), bits, 0));
        let clock = if clock == Clock::Device { Scope::Device } else { Scope::Subgroup };
        // Under Vulkan's memory model, the device's scope would need one more feature.
        let is_vulkan = shader.memory_model == MemoryModel::Vulkan as u32;
        let atomics = if is_vulkan { Scope::QueueFamily } else { Scope::Device };
        let [clock, subgroup, atomics] =
            [clock, Scope::Subgroup, atomics].map(|scope| code.constant_bit32(u32, scope as u32));
        let pointer = code.type_pointer(None, StorageClass::Private, u32);
        let weight = code.variable(pointer, None, StorageClass::Private, None);
        let interface = Vec::from_iter((module.version >= VERSION_1_4).then_some(weight));
        let helper = None;
        let mut writer = Self {
            shader,
            code,
            address,
            void,
            bool,
            u32,
            u64,
            clock,
            subgroup,
            atomics,
            weight,
            helper,
            interface,
        };
        if shader.stage != Stage::Compute
            && !shader.has_capability(Capability::DemoteToHelperInvocation)
        {
            writer.helper = Some(writer.built_in(BuiltIn::HelperInvocation, bool).0);
        }
        writer
    }

    fn require(&mut self) {
        let shader = self.shader;
        let capabilities = CAPABILITIES.into_iter().chain([Capability::GroupNonUniformBallot]);
        capabilities
            .filter(|&it| !shader.has_capability(it))
            .for_each(|it| self.code.capability(it));
        let is_old = shader.module.version < VERSION_1_5;
        let addresses = is_old.then_some("SPV_KHR_physical_storage_buffer");
        for extension in ["SPV_KHR_shader_clock"].into_iter().chain(addresses) {
            if !shader.module.has_extension(extension) {
                self.code.extension(extension);
            }
        }
    }

    fn constant(&mut self, value: u32) -> u32 {
        self.code.constant_bit32(self.u32, value)
    }

    /// A constant with the address of an entry of the table.
    fn entry(&mut self, entry: u32) -> u32 {
        self.code.constant_bit64(self.u64, self.address + u64::from(entry) * ENTRY_BYTES)
    }

    fn vector(&mut self, component: u32, count: u32) -> u32 {
        let theirs = self.shader.module.type_id(Op::TypeVector, &[component, count]);
        self.code.type_vector_id(theirs, component, count)
    }

    /// The variable of a built-in, and its type, which is `ty` unless the program has chosen another.
    fn built_in(&mut self, built_in: BuiltIn, ty: u32) -> (u32, u32) {
        if let Some(theirs) = self.shader.built_in(built_in) {
            return (theirs, self.shader.types.pointee(theirs).unwrap_or(ty));
        }
        let pointer = self.code.type_pointer(None, StorageClass::Input, ty);
        // The builder would put a variable in the function that is being written.
        let (id, class) = (self.code.id(), vec![Operand::StorageClass(StorageClass::Input)]);
        let variable = dr::Instruction::new(Op::Variable, Some(pointer), Some(id), class);
        self.code.module_mut().types_global_values.push(variable);
        self.code.decorate(id, Decoration::BuiltIn, [Operand::BuiltIn(built_in)]);
        self.interface.push(id);
        (id, ty)
    }

    fn function(
        &mut self,
        parameters: &[u32],
        body: impl FnOnce(&mut Self, &[u32]) -> Result<()>,
    ) -> Result<u32> {
        let theirs =
            self.shader.module.type_id(Op::TypeFunction, &[&[self.void], parameters].concat());
        let ty = self.code.type_function_id(theirs, self.void, parameters.iter().copied());
        let function = self.code.begin_function(self.void, None, FunctionControl::NONE, ty)?;
        let arguments = parameters.iter().map(|&ty| self.code.function_parameter(ty));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        self.code.begin_block(None)?;
        body(self, &arguments)?;
        self.code.ret()?;
        self.code.end_function().map(|()| function)
    }

    fn call(&mut self, function: u32, arguments: &[u32]) -> Result<()> {
        self.code.function_call(self.void, None, function, arguments.iter().copied()).map(drop)
    }

    fn choose(
        &mut self,
        condition: u32,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let [yes, no, after] = [(); 3].map(|()| self.code.id());
        self.code.selection_merge(after, SelectionControl::DONT_FLATTEN)?;
        self.code.branch_conditional(condition, yes, no, [])?;
        self.code.begin_block(Some(yes))?;
        then(self)?;
        self.code.branch(after)?;
        self.code.begin_block(Some(no))?;
        otherwise(self)?;
        self.code.branch(after)?;
        self.code.begin_block(Some(after)).map(drop)
    }

    /// Helpers write nothing, so none of them may be elected or counted.
    fn unless_helper(&mut self, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let is_helper = match (self.shader.stage, self.helper) {
            (Stage::Compute, _) => return body(self),
            (_, Some(variable)) => self.code.load(self.bool, None, variable, None, [])?,
            (_, None) => self.code.is_helper_invocation_ext(self.bool, None)?,
        };
        self.choose(is_helper, |_| Ok(()), body)
    }

    fn if_elected(&mut self, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let is_elected = self.code.group_non_uniform_elect(self.bool, None, self.subgroup)?;
        self.choose(is_elected, body, |_| Ok(()))
    }

    /// Adds two values to the words of an entry, or raises the words to them.
    fn update(&mut self, entry: u32, values: [u32; 2], raises: bool) -> Result<()> {
        let (u64, scope, relaxed) = (self.u64, self.atomics, self.constant(0));
        let pointer = self.code.type_pointer(None, StorageClass::PhysicalStorageBuffer, u64);
        let word_bytes = self.code.constant_bit64(u64, 8);
        let second = self.code.i_add(u64, None, entry, word_bytes)?;
        for (address, value) in [entry, second].into_iter().zip(values) {
            let target = self.code.convert_u_to_ptr(pointer, None, address)?;
            let operation = if raises { Builder::atomic_u_max } else { Builder::atomic_i_add };
            operation(&mut self.code, u64, None, target, scope, relaxed, value)?;
        }
        Ok(())
    }

    fn set_weight(&mut self, period: u32) -> Result<()> {
        let (entry, [relaxed, one]) = (self.entry(OTHERS), [0, 1].map(|it| self.constant(it)));
        let Self { code, u32, atomics, weight, .. } = self;
        let pointer = code.type_pointer(None, StorageClass::PhysicalStorageBuffer, *u32);
        let target = code.convert_u_to_ptr(pointer, None, entry)?;
        let others = code.atomic_load(*u32, None, target, *atomics, relaxed)?;
        let dispatches = code.i_add(*u32, None, others, one)?;
        let product = code.i_mul(*u32, None, period, dispatches)?;
        code.store(*weight, product, None, [])
    }

    fn add_weighted(&mut self, entry: u32, amount: u32) -> Result<()> {
        self.if_elected(|writer| {
            let Self { code, u32, u64, weight, .. } = writer;
            let weight = code.load(*u32, None, *weight, None, [])?;
            let weight = code.u_convert(*u64, None, weight)?;
            let amount = code.u_convert(*u64, None, amount)?;
            let weighted = code.i_mul(*u64, None, amount, weight)?;
            writer.update(entry, [weighted, weight], false)
        })
    }

    fn count_function(&mut self) -> Result<u32> {
        let (mask, all) = (self.vector(self.u32, 4), self.code.constant_true(self.bool));
        self.function(&[self.u64], |writer, arguments| {
            writer.unless_helper(|writer| {
                let Self { code, u32, subgroup, .. } = writer;
                let active = code.group_non_uniform_ballot(mask, None, *subgroup, all)?;
                let sum = GroupOperation::Reduce;
                let threads =
                    code.group_non_uniform_ballot_bit_count(*u32, None, *subgroup, sum, active)?;
                writer.add_weighted(arguments[0], threads)
            })
        })
    }

    /// The low half of the clock, which is all that some devices have.
    fn now(&mut self) -> Result<u32> {
        let wide = self.code.read_clock_khr(self.u64, None, self.clock)?;
        self.code.u_convert(self.u32, None, wide)
    }

    fn stop_function(&mut self) -> Result<u32> {
        self.function(&[self.u64, self.u32], |writer, arguments| {
            let now = writer.now()?;
            let ticks = writer.code.i_sub(writer.u32, None, now, arguments[1])?;
            writer.unless_helper(|writer| writer.add_weighted(arguments[0], ticks))
        })
    }

    /// Measures a reading of the clock and a timer round nothing, so that both can be taken out.
    fn calibrate(&mut self, stop: u32) -> Result<()> {
        let [scratch, calibration] = [SCRATCH, CALIBRATION].map(|entry| self.entry(entry));
        let (before, start) = (self.now()?, self.now()?);
        self.call(stop, &[scratch, start])?;
        let after = self.now()?;
        let mut inverted = |from, to| {
            let ticks = self.code.i_sub(self.u32, None, to, from)?;
            let ticks = self.code.u_convert(self.u64, None, ticks)?;
            self.code.not(self.u64, None, ticks)
        };
        let values = [inverted(before, start)?, inverted(start, after)?];
        self.if_elected(|writer| writer.update(calibration, values, true))
    }

    fn load_grid(&mut self, built_in: BuiltIn) -> Result<[u32; 3]> {
        let uvec3 = self.vector(self.u32, 3);
        let (variable, ty) = self.built_in(built_in, uvec3);
        let mut vector = self.code.load(ty, None, variable, None, [])?;
        if ty != uvec3 {
            vector = self.code.bitcast(uvec3, None, vector)?;
        }
        let mut component = |axis| self.code.composite_extract(self.u32, None, vector, [axis]);
        Ok([component(0)?, component(1)?, component(2)?])
    }

    /// The period of the sample, and this workgroup's place in it. Each run of one period starts at
    /// another place, so that the sample does not follow the rows of the grid.
    fn workgroup_phase(&mut self) -> Result<(u32, u32)> {
        let [x, y, z] = self.load_grid(BuiltIn::WorkgroupId)?;
        let [width, height, depth] = self.load_grid(BuiltIn::NumWorkgroups)?;
        let periods = PERIODS.map(|(size, bits)| (self.constant(size), self.constant(bits)));
        let [one, golden, top] = [1, 0x9e37_79b9, 24].map(|it| self.constant(it));
        let Self { code, bool, u32, .. } = self;
        let (mut index, mut size) = (z, depth);
        for (at, side) in [(y, height), (x, width)] {
            let before = code.i_mul(*u32, None, index, side)?;
            index = code.i_add(*u32, None, before, at)?;
            size = code.i_mul(*u32, None, size, side)?;
        }
        let mut bits = periods[0].1;
        for &(from, more) in &periods[1..] {
            let is_reached = code.u_greater_than_equal(*bool, None, size, from)?;
            bits = code.select(*u32, None, is_reached, more, bits)?;
        }
        let period = code.shift_left_logical(*u32, None, one, bits)?;
        let run = code.shift_right_logical(*u32, None, index, bits)?;
        let hash = code.i_mul(*u32, None, run, golden)?;
        let offset = code.shift_right_logical(*u32, None, hash, top)?;
        let shifted = code.i_add(*u32, None, index, offset)?;
        let mask = code.i_sub(*u32, None, period, one)?;
        Ok((period, code.bitwise_and(*u32, None, shifted, mask)?))
    }

    /// Likewise for this fragment's tile.
    fn tile_phase(&mut self) -> Result<(u32, u32)> {
        let float =
            self.code.type_float_id(self.shader.module.type_id(Op::TypeFloat, &[32]), 32, None);
        let vec4 = self.vector(float, 4);
        let (variable, ty) = self.built_in(BuiltIn::FragCoord, vec4);
        let [bits, shift, period, mask] =
            [TILE_BITS, TILE_SHIFT, TILE_PERIOD, TILE_PERIOD - 1].map(|it| self.constant(it));
        let Self { code, u32, .. } = self;
        let position = code.load(ty, None, variable, None, [])?;
        let mut tile = |axis| {
            let coordinate = code.composite_extract(float, None, position, [axis])?;
            let pixel = code.convert_f_to_u(*u32, None, coordinate)?;
            code.shift_right_logical(*u32, None, pixel, bits)
        };
        let (x, y) = (tile(0)?, tile(1)?);
        let row = code.i_mul(*u32, None, y, shift)?;
        let index = code.i_add(*u32, None, x, row)?;
        Ok((period, code.bitwise_and(*u32, None, index, mask)?))
    }
}
