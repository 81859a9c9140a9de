//! Deciding where timestamps go.
//!
//! They form a chain at the bottom of the pipe: each ends one interval and starts the next, so the
//! intervals add up. A timestamp makes some GPUs finish all earlier work first, so at the default
//! detail they stand only where the program waits anyway. The first is put off until the first
//! command, since nothing may precede the resuming of a suspended pass.
//!
//! A few draws inside passes are timed by chance, with timestamps that are not part of the chain.
//!
//! Other GPUs start later work at once. There `--detail command` adds a barrier after each timestamp,
//! and an interval that may still overlap the one before it is marked.

mod clocked;
mod counted;
mod dry_run;
mod lifecycle;
mod lines;
mod sampled_draws;
mod secondaries;

use crate::names::{Program, Type};
use crate::profiler::Profiler;
use crate::recording::{
    BindPoint, Choice, Command, Op, OpenPass, Pass, Recording, Stamp, State, Work, running,
};
use crate::results::{BLOCK_SLOTS, Place, SlotRange, barrier};
use ash::vk::{self, Handle};
use std::sync::Arc;
use warpglass_runtime::Detail;
use warpglass_trace::{HostNs, Kind, Missing, clip_name};

/// The beginning of a render pass, or of a piece of one.
pub struct PassStart {
    pub pass: Pass,
    /// The number of views of each subpass; `None` if all have `views`.
    pub subpass_views: Option<Arc<[u32]>>,
    pub views: u32,
    pub flags: vk::RenderingFlags,
    /// Whether it is one subpass with inline contents, in one piece.
    pub is_plain: bool,
    /// Whether it waits for earlier work, and later work waits for it.
    pub waits: (bool, bool),
}

/// A command buffer that the calling thread is recording.
pub struct Recorder<'a> {
    pub profiler: &'a Profiler,
    handle: vk::CommandBuffer,
    state: &'a mut State,
    recording: &'a mut Recording,
}

#[inline(always)]
fn add_command(state: &mut State, recording: &mut Recording, command: Command, runs_shader: bool) {
    state.has_acted = true;
    state.running |= match command.kind {
        Kind::Dispatch if runs_shader => running::COMPUTE,
        Kind::Copy | Kind::Fill => running::TRANSFER,
        _ => running::OTHER,
    };
    recording.push(Op::Command(command));
}

impl Recorder<'_> {
    fn always_does_more(&self) -> bool {
        self.profiler.counters.is_some()
            || self.profiler.lines.is_some()
            || self.state.allows_stamps() && self.recording.detail == Detail::Shader
            || self.recording.detail == Detail::Command
    }

    fn begin(&mut self) {
        self.state.does_more = self.always_does_more();
        // One that ran again would time the same draws every time.
        let runs_once = self.recording.is_expected_once && !self.recording.is_simultaneous;
        if let Some(draws) = &self.profiler.draw_sampler
            && runs_once
            && self.state.allows_stamps()
        {
            self.state.chooser = draws.chooser();
        }
        // An earlier command buffer may have ended with a pass.
        self.state.may_overlap = !self.profiler.gpu.stamps_serialise;
        // A secondary carries on its primary's interval, whatever that holds.
        if self.state.is_secondary && self.recording.detail != Detail::Command {
            (self.state.started, self.state.running) = (true, running::ANY);
            self.expect_other_work();
        }
    }

    fn end(&mut self) {
        self.end_run();
        let is_suspended = self.recording.leaves_suspended == Some(true);
        if !self.state.is_secondary && !is_suspended {
            self.count_last_layout_change();
            self.close_interval();
            self.end_earlier_zones();
            self.show_lines_to_host();
        }
        self.recording.shares_labels |= self.state.open_labels > 0;
        self.recording.trailing = if self.state.has_acted { self.state.running } else { 0 };
    }

    /// A layout change is timed with the command after it. If none follows, it is a command itself.
    fn count_last_layout_change(&mut self) {
        let Some(first) = self.state.layout_changed_at else { return };
        let is_work = |op: &Op| matches!(op, Op::Command(_) | Op::OpenPass(_));
        if self.state.started
            && self.state.running == 0
            && !self.recording.ops[first..].iter().any(is_work)
        {
            let program = self.profiler.names.command(Kind::Other, "image layout change");
            // It belongs to the labels that were open then.
            let command = Op::Command(Command::new(Kind::Other, program, Work::Unknown));
            let is_label =
                |op: &Op| matches!(op, Op::OpenLabel(..) | Op::CloseLabel | Op::Mark(..));
            let ops = &mut self.recording.ops;
            let labels = ops[first..].iter().rev().take_while(|op| is_label(op)).count();
            ops.insert(ops.len() - labels, command);
            self.state.running = running::OTHER;
        }
    }

    /// Under a budget, writes a timestamp at which a zone from an earlier command buffer can end.
    fn end_earlier_zones(&mut self) {
        let is_wanted = self.recording.choice == Choice::ZoneEnds
            && self.state.forbids_stamps == Some(Missing::NotSampled);
        if is_wanted && self.state.has_acted && self.recording.leaves_suspended != Some(true) {
            let stamp = self.write_stamp();
            self.recording.ops.push(Op::ZoneEnd(stamp));
        }
    }

    #[inline]
    pub fn bind_pipeline(&mut self, point: vk::PipelineBindPoint, pipeline: vk::Pipeline) {
        let point = match point {
            vk::PipelineBindPoint::GRAPHICS => BindPoint::Graphics,
            vk::PipelineBindPoint::COMPUTE => {
                self.find_measured_copy(Some(pipeline));
                BindPoint::Compute
            }
            vk::PipelineBindPoint::RAY_TRACING_KHR => BindPoint::Rays,
            _ => return,
        };
        self.bind(point, self.profiler.names.program(Type::Pipeline, pipeline.as_raw()));
    }

    #[inline]
    fn bind(&mut self, point: BindPoint, program: Option<Program>) {
        let before = std::mem::replace(&mut self.state.bound[point as usize], program);
        let kernel = |program: Option<Program>| program.map(|program| program.kernel);
        if matches!(point, BindPoint::Graphics) && kernel(before) != kernel(program) {
            self.start_run();
        }
    }

    /// A missing shader unbinds its stage.
    pub fn bind_shaders(&mut self, stages: &[vk::ShaderStageFlags], shaders: &[vk::ShaderEXT]) {
        use vk::ShaderStageFlags as Stage;
        if stages.contains(&Stage::COMPUTE) {
            self.find_measured_copy(None);
        }
        let (names, state) = (&self.profiler.names, &mut *self.state);
        for (index, &stage) in stages.iter().enumerate() {
            let program =
                shaders.get(index).and_then(|shader| names.program(Type::Shader, shader.as_raw()));
            if stage == Stage::COMPUTE {
                state.bound[BindPoint::Compute as usize] = program;
            } else if let Some(place) = [Stage::VERTEX, Stage::MESH_EXT, Stage::FRAGMENT]
                .iter()
                .position(|&known| known == stage)
            {
                state.shaders[place] = program;
            }
        }
        if stages.iter().any(|&stage| stage != Stage::COMPUTE) {
            let [vertex, mesh, fragment] = state.shaders;
            let program = match (vertex.or(mesh), fragment) {
                (Some(geometry), Some(fragment)) => Some(names.pair(geometry, fragment)),
                (geometry, fragment) => geometry.or(fragment),
            };
            self.bind(BindPoint::Graphics, program);
        }
    }

    /// Notes a command that runs a shader, unless it needs more than that. Then nothing is left to do
    /// after the driver's call, and nothing has to be kept on the stack across it.
    #[inline(always)]
    pub fn note_plain_command(
        self,
        kind: Kind,
        point: Option<BindPoint>,
        work: impl FnOnce() -> Work,
    ) -> Option<()> {
        let (point, state) = (point?, &*self.state);
        let is_plain = !state.does_more && (state.started || state.pass.is_some());
        let program = state.bound[point as usize].as_ref().filter(|_| is_plain)?;
        let command = Command::new(kind, *program, work());
        add_command(self.state, self.recording, command, true);
        Some(())
    }

    /// Comes before any other action command. One without a `point` runs no shader of the program's.
    #[inline(always)]
    pub fn before_command(&mut self, kind: Kind, point: Option<BindPoint>) {
        if self.state.does_more {
            self.do_more_before(kind, point);
        } else if self.state.pass.is_none() {
            self.open_interval();
        }
    }

    #[inline(never)]
    fn do_more_before(&mut self, kind: Kind, point: Option<BindPoint>) {
        self.before_chosen_command(kind == Kind::Draw);
        if self.profiler.counters.is_some() {
            self.count_command(kind, point);
        }
        if self.state.pass.is_none() || self.times_inside_passes() {
            self.open_interval();
        }
        if self.recording.detail == Detail::Shader {
            self.before_clocked_command(matches!(point, Some(BindPoint::Compute)));
        } else if let Some(BindPoint::Compute) = point {
            self.before_measured_dispatch();
        }
    }

    /// Comes after it. Inlined, the op is written straight to its place: a copy by way of the stack
    /// would wait for the driver's stores to the GPU's memory.
    #[inline(always)]
    pub fn after_command(
        &mut self,
        kind: Kind,
        name: &'static str,
        point: Option<BindPoint>,
        work: Work,
    ) {
        let program = match point.and_then(|point| self.state.bound[point as usize]) {
            Some(program) => program,
            None => self.profiler.names.command(kind, name),
        };
        add_command(self.state, self.recording, Command::new(kind, program, work), point.is_some());
        if self.state.does_more {
            self.do_more_after(point);
        }
    }

    #[inline(never)]
    fn do_more_after(&mut self, point: Option<BindPoint>) {
        if let Some(BindPoint::Compute) = point {
            self.after_dispatch();
            self.after_measured_dispatch();
        }
        if self.recording.detail == Detail::Command && self.state.started {
            self.close_interval();
            self.serialise();
        }
        if let Some(probe) = self.state.counted.command.take() {
            self.close_probe(probe);
        }
    }

    /// Keeps the next work from starting before the last has ended, or else notes that it may.
    fn serialise(&mut self) {
        if self.profiler.gpu.stamps_serialise || !self.state.allows_stamps() {
            return;
        }
        if self.recording.detail == Detail::Command && self.state.pass.is_none() {
            let all = vk::PipelineStageFlags::ALL_COMMANDS;
            // SAFETY: the program is recording this buffer, outside any pass.
            unsafe {
                self.profiler.gpu.device.cmd_pipeline_barrier(
                    self.handle,
                    all,
                    all,
                    Default::default(),
                    &[],
                    &[],
                    &[],
                )
            };
        } else {
            self.set_overlap(true);
        }
    }

    #[inline(never)]
    fn set_overlap(&mut self, may_overlap: bool) {
        self.state.may_overlap = may_overlap;
        self.recording.ops.push(Op::Overlaps(may_overlap));
    }

    /// Comes after [`Self::before_barrier`], if the barrier changes an image's layout.
    pub fn before_layout_change(&mut self) {
        if self.state.pass.is_none() && !self.state.is_secondary {
            self.open_interval();
            self.state.has_acted = true;
            self.state.layout_changed_at = Some(self.recording.ops.len());
        }
    }

    /// Comes before a barrier that waits for these stages.
    #[inline(always)]
    pub fn before_barrier(&mut self, stages: vk::PipelineStageFlags2) {
        use vk::PipelineStageFlags2 as Stage;
        if !matches!(self.recording.detail, Detail::Auto | Detail::Shader)
            || self.state.pass.is_some()
        {
            return;
        }
        let everything = Stage::ALL_COMMANDS | Stage::BOTTOM_OF_PIPE;
        let compute = everything | Stage::COMPUTE_SHADER | Stage::RAY_TRACING_SHADER_KHR;
        let transfer = everything
            | Stage::ALL_TRANSFER
            | Stage::COPY
            | Stage::BLIT
            | Stage::RESOLVE
            | Stage::CLEAR;
        let awaited = (u8::from(stages.intersects(compute)) * running::COMPUTE)
            | (u8::from(stages.intersects(transfer)) * running::TRANSFER)
            | (u8::from(stages.intersects(!(Stage::TOP_OF_PIPE | Stage::HOST))) * running::OTHER);
        if self.state.running & awaited != 0 {
            if !(self.recording.detail == Detail::Shader && self.spare_timestamp()) {
                self.close_interval();
            }
        } else if self.state.may_overlap && self.state.running == 0 && awaited != 0 {
            self.set_overlap(false);
        }
    }

    /// Comes before a wait for events. The host may set them much later, which is no command's time.
    pub fn before_event_wait(&mut self) {
        if self.recording.detail != Detail::Submit {
            self.leave_interval();
        }
    }

    /// Outside a pass, keeps what comes before the next command out of any interval.
    fn leave_interval(&mut self) {
        if self.state.pass.is_none() {
            self.close_interval();
            self.state.started = false;
        }
    }

    pub fn before_pass(&mut self, start: PassStart) {
        if self.profiler.counters.is_some() {
            self.count_pass(&start);
        }
        let PassStart { pass, subpass_views, views, flags, waits: (waits, is_awaited), .. } = start;
        if flags.contains(vk::RenderingFlags::RESUMING) {
            self.resume();
        } else {
            self.open_interval();
            if self.recording.detail != Detail::Submit {
                let follows_work = self.state.running != 0;
                self.close_interval();
                if follows_work && !waits {
                    self.serialise();
                } else if waits && self.state.may_overlap {
                    self.set_overlap(false);
                }
            }
            self.recording.ops.push(Op::OpenPass(pass));
        }
        self.state.has_acted = true;
        self.state.started = self.recording.detail != Detail::Command;
        self.recording.leaves_suspended = Some(false);
        let views =
            subpass_views.as_ref().and_then(|views| views.first().copied()).unwrap_or(views);
        let suspends = flags.contains(vk::RenderingFlags::SUSPENDING);
        self.state.pass = Some(OpenPass { subpass_views, subpass: 0, views, suspends, is_awaited });
        self.start_run();
    }

    fn resume(&mut self) {
        if !self.state.has_acted {
            self.recording.opens_by_resuming = true;
            // Its primary could not reset the slots just before each execution.
            if self.state.is_secondary && self.recording.is_simultaneous {
                self.state.forbids_stamps = Some(Missing::Forbidden);
            }
        }
    }

    pub fn after_next_subpass(&mut self) {
        if let Some(pass) = &mut self.state.pass {
            pass.subpass += 1;
            pass.views = pass
                .subpass_views
                .as_ref()
                .and_then(|views| views.get(pass.subpass).copied())
                .unwrap_or(pass.views);
            self.state.started = self.recording.detail != Detail::Command;
        }
        self.start_run();
    }

    pub fn after_pass(&mut self) {
        let Some(pass) = self.state.pass.take() else { return };
        self.recording.leaves_suspended = Some(pass.suspends);
        (self.state.started, self.state.running) = (true, running::ANY);
        let probe = self.state.counted.pass.take();
        if !pass.suspends {
            self.recording.ops.push(Op::ClosePass);
            probe.inspect(|&probe| self.close_probe(probe));
            if self.recording.detail != Detail::Submit {
                self.close_interval();
                if !pass.is_awaited && probe.is_none() {
                    self.serialise();
                }
            }
        }
    }

    pub fn open_label(&mut self, name: &str) {
        self.state.open_labels += 1;
        self.push_named(Op::OpenLabel, name);
    }

    pub fn mark(&mut self, name: &str) {
        self.push_named(Op::Mark, name);
    }

    fn push_named(&mut self, op: fn(u32, u32) -> Op, name: &str) {
        let text = &mut self.recording.text;
        let start = text.len() as u32;
        if text.len() < i32::MAX as usize {
            text.push_str(clip_name(name));
        }
        self.recording.ops.push(op(start, text.len() as u32));
    }

    pub fn close_label(&mut self) {
        match self.state.open_labels.checked_sub(1) {
            Some(open) => self.state.open_labels = open,
            None => {
                self.recording.shares_labels = true;
                self.end_earlier_zones();
            }
        }
        self.recording.ops.push(Op::CloseLabel);
    }

    /// A secondary that may run twice in one pass could not have its slots reset in between.
    #[inline]
    fn times_inside_passes(&self) -> bool {
        let may_repeat = self.recording.is_simultaneous
            && self.state.is_secondary
            && self.recording.leaves_suspended.is_none();
        self.recording.detail == Detail::Command && !may_repeat
    }

    #[inline]
    fn open_interval(&mut self) {
        if !self.state.started {
            self.start_interval();
        }
    }

    #[inline(never)]
    fn start_interval(&mut self) {
        self.state.started = true;
        let (gpu, stamp) = (&self.profiler.gpu, self.stamp());
        self.recording.ops.push(Op::Start(stamp));
        if gpu.defers_stamps && stamp.is_ok() && self.state.pass.is_none() {
            let (from, to) =
                (vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::BOTTOM_OF_PIPE);
            let none = vk::AccessFlags::empty();
            // SAFETY: the program is recording this buffer, outside any pass. This barrier orders nothing.
            unsafe { barrier(&gpu.device, self.handle, (from, none), (to, none)) };
        }
    }

    #[inline(always)]
    fn close_interval(&mut self) {
        if self.state.running != 0 {
            self.state.clocked.restart();
            self.state.running = 0;
            let stamp = self.stamp();
            self.recording.push(Op::End(stamp));
        }
    }

    #[inline(always)]
    fn stamp(&mut self) -> Stamp {
        self.state.forbids_stamps.map_or_else(|| self.write_stamp(), Err)
    }

    #[inline(never)]
    fn write_stamp(&mut self) -> Stamp {
        let stamp = self.write_one_stamp();
        if self.state.pass.is_some() && self.profiler.gpu.doubles_pass_stamps {
            _ = self.write_one_stamp();
        }
        stamp
    }

    #[inline(always)]
    fn write_one_stamp(&mut self) -> Stamp {
        // Under multiview a timestamp takes a slot for each view.
        let slots = self.state.pass.as_ref().map_or(1, |pass| pass.views.max(1));
        let index = match self
            .state
            .filling
            .filter(|&index| self.recording.slot_ranges[index].used + slots <= BLOCK_SLOTS)
        {
            Some(index) => index,
            None => self.add_block()?,
        };
        let slot_range = &mut self.recording.slot_ranges[index];
        let slot = slot_range.used;
        slot_range.used += slots;
        slot_range.has_views |= slots > 1;
        let block = slot_range.block().ok_or(Missing::NoResources)?;
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        let clocked = self
            .profiler
            .sampler
            .as_ref()
            .filter(|_| slot == 1)
            .map(|sampler| (sampler, HostNs::now()));
        // SAFETY: the program is recording this command buffer, at a point where timestamps are allowed,
        // and the slots are reset before each execution.
        unsafe {
            self.profiler.gpu.device.cmd_write_timestamp(
                self.handle,
                stage,
                block.pool,
                block.first + slot,
            )
        };
        if let Some((sampler, started)) = clocked {
            sampler.saw_stamp(HostNs::now().since(started));
        }
        Ok(index as u32 * BLOCK_SLOTS + slot)
    }

    #[cold]
    fn add_block(&mut self) -> Result<usize, Missing> {
        let block = self.profiler.slots.take(&self.profiler.gpu).ok_or(Missing::NoResources)?;
        self.recording.slot_ranges.push(SlotRange {
            place: Place::Queries(Arc::clone(&block)),
            used: 0,
            has_views: false,
        });
        self.recording.blocks.push(block);
        Ok(*self.state.filling.insert(self.recording.slot_ranges.len() - 1))
    }
}
