//! Draws, dispatches, clears and copies, and the allocations that come with some of them.

use super::{Current, array};
use crate::context::{Command, Context, Grouping, Unfinished};
use crate::functions::{Parameter, Work};
use crate::log::Draw;
use crate::memory::{self, Type, transferred_bytes};
use crate::thunks::Call;
use std::cell::Cell;
use warpglass_capture::{Monitor, Operation, Submission};
use warpglass_recorder::budget::Budget;
use warpglass_runtime::guard;
use warpglass_trace::{HostKind, HostNs, Kind, Launch};

const PIXEL_PACK_BUFFER_BINDING: u32 = 0x88ED;
const PIXEL_UNPACK_BUFFER_BINDING: u32 = 0x88EF;

/// A smaller copy gets no timestamps of its own: programs make thousands between their draws.
const LARGE_BYTES: u64 = 64 << 10;

/// Under a budget, our part of one command in this many is measured. A prime meets every phase of a loop.
const PROBE_PERIOD: u32 = 251;
/// A measurement above this caught the thread being descheduled.
const LONGEST_HOOK_NS: u64 = 2_000;

#[inline]
fn count(call: &Call<'_>, parameter: Parameter) -> Option<u32> {
    call.int_of(parameter).map(|count| (count as i32).max(0) as u32)
}

/// Vertices and instances.
#[inline]
fn draw_size(call: &Call<'_>) -> Option<(u32, u32)> {
    Some((count(call, Parameter::Count)?, count(call, Parameter::Instances).unwrap_or(1)))
}

/// # Safety
/// The call's arguments are valid.
#[inline(never)]
pub unsafe fn run(role: Work, call: &Call<'_>, current: Current) -> usize {
    // SAFETY: as the caller promises.
    let submission =
        current.recorder.monitor.and_then(|it| unsafe { announce(role, call, current, it) });
    let before = |context: &mut Context| {
        // SAFETY: as the caller promises.
        let command = unsafe { command(role, call, context) }?;
        context.before(command)
    };
    let unfinished = metered(current, || current.always(before)).flatten();
    let result = call.pass_on();
    let is_plain = matches!(role, Work::Draw | Work::MultiDraw | Work::OtherDraw | Work::Upload);
    if unfinished.is_some() || !is_plain {
        current.always(|context| after(role, call, context, unfinished));
        guard(|| current.recorder.session.after_call());
    }
    if let Some(submission) = submission {
        guard(|| submission.after());
    }
    result
}

/// Tells the monitor of `--capture` of the command, and so starts a capture that is to hold it.
#[cold]
unsafe fn announce(
    role: Work,
    call: &Call<'_>,
    current: Current,
    monitor: &'static Monitor,
) -> Option<Submission<'static>> {
    let describe = |context: &mut Context| {
        // SAFETY: as the caller promises.
        let command = unsafe { command(role, call, context) }?;
        let label = context.framebuffer_labels.get(&context.framebuffer).cloned();
        Some((
            command,
            context.handle,
            label.filter(|_| command.grouping == Grouping::Draw && !context.is_in_pass()),
        ))
    };
    let (command, handle, pass) = current.always(describe)??;
    guard(|| {
        let mut submission = monitor.submission(handle)?;
        pass.inspect(|name| submission.observe(Operation::Pass(name)));
        submission
            .observe(Operation::Command(command.kind, &current.recorder.names.of(command.kernel)));
        submission.before();
        Some(submission)
    })?
}

/// Charges the budget for counting a command. Timestamps are charged for where they are written.
#[inline(always)]
pub fn metered<R>(current: Current, work: impl FnOnce() -> R) -> R {
    match current.recorder.budget {
        None => work(),
        Some(budget) => probe(budget, work),
    }
}

#[inline(never)]
fn probe<R>(budget: &Budget, work: impl FnOnce() -> R) -> R {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    if CALLS.replace((CALLS.get() + 1) % PROBE_PERIOD) != PROBE_PERIOD - 1 {
        return work();
    }
    let (first, second, result) = (HostNs::now(), HostNs::now(), work());
    // The first interval is what reading the clock itself takes.
    let ns = HostNs::now().since(second).saturating_sub(second.since(first));
    budget.charge_fixed(ns.min(LONGEST_HOOK_NS) * u64::from(PROBE_PERIOD));
    result
}

/// The command that the call issues, if it does.
#[inline]
unsafe fn command(role: Work, call: &Call<'_>, context: &mut Context) -> Option<Command> {
    if context.primitive.is_some() || (context.only_compiles() && goes_into_lists(role, call)) {
        return None;
    }
    let draw = |context: &mut Context, launch| Command {
        kind: Kind::Draw,
        kernel: context.bound(Kind::Draw).0,
        launch,
        grouping: Grouping::Draw,
    };
    Some(match role {
        Work::Draw => {
            let ((vertices, instances), command) =
                (draw_size(call)?, draw(context, Launch::default()));
            Command {
                launch: Draw { kernel: command.kernel, vertices, instances }.launch(),
                ..command
            }
        }
        Work::MultiDraw => {
            // SAFETY: the call passes a count for each draw.
            let counts = unsafe {
                array::<i32>(call.word_of(Parameter::Count)?, count(call, Parameter::Instances)?)
            };
            let work = Some(counts.iter().map(|&count| count.max(0) as u64).sum());
            draw(context, Launch { work, ..Launch::default() })
        }
        Work::OtherDraw | Work::Begin | Work::CallList => draw(context, Launch::default()),
        Work::Dispatch => dispatch(call, context),
        _ => transfer(role, call, context)?,
    })
}

/// Commands on buffer and framebuffer objects, and those that return something, always run at once.
fn goes_into_lists(role: Work, call: &Call<'_>) -> bool {
    let is_on_buffer = call.word_of(Parameter::Size).is_some();
    let is_immediate =
        matches!(role, Work::ReadPixels | Work::Fill) || call.function.name.contains("Mipmap");
    !is_on_buffer && !is_immediate
}

fn has_pixel_buffer(context: &Context, binding: u32) -> bool {
    context.driver.has_pixel_buffers && !context.is_lost && context.driver.integer(binding) != 0
}

fn dispatch(call: &Call<'_>, context: &mut Context) -> Command {
    let (kernel, block) = context.bound(Kind::Dispatch);
    let triple = |first: usize| {
        (usize::from(call.function.words) >= first + 3)
            .then(|| [0, 1, 2].map(|at| call.int(first + at)))
    };
    let (grid, block) = (triple(0), triple(3).or(block));
    let threads = |(grid, block): ([u32; 3], [u32; 3])| {
        grid.into_iter().chain(block).try_fold(1u64, |all, side| all.checked_mul(side.into()))
    };
    let launch =
        Launch { grid, block, work: grid.zip(block).and_then(threads), ..Launch::default() };
    Command { kind: Kind::Dispatch, kernel, launch, grouping: Grouping::Alone }
}

/// A clear or a copy, unless the call only allocates.
fn transfer(role: Work, call: &Call<'_>, context: &mut Context) -> Option<Command> {
    let has_data = call.word_of(Parameter::Data).map(|data| data != 0);
    let moves_data = match role {
        Work::End | Work::TexStorage | Work::RenderbufferStorage => false,
        Work::BufferData => has_data?,
        Work::TexImage => {
            memory::is_real(call.int_of(Parameter::Target)?)
                && (has_data? || has_pixel_buffer(context, PIXEL_UNPACK_BUFFER_BINDING))
        }
        _ => true,
    };
    let bytes = moves_data.then(|| transferred_bytes(call))?;
    let grouping = match role {
        Work::Clear => Grouping::Clear,
        Work::ReadPixels | Work::ReadBuffer => Grouping::Alone,
        _ if bytes.is_some_and(|bytes| bytes < LARGE_BYTES) => Grouping::Small,
        _ => Grouping::Alone,
    };
    let kind = if matches!(role, Work::Clear | Work::Fill) { Kind::Fill } else { Kind::Copy };
    let kernel = context.command_kernel(kind, call.function.name);
    Some(Command { kind, kernel, launch: Launch { work: bytes, ..Launch::default() }, grouping })
}

fn after(role: Work, call: &Call<'_>, context: &mut Context, mut unfinished: Option<Unfinished>) {
    let opens_primitive = match role {
        Work::Begin => Some(true),
        Work::End => Some(false),
        Work::CallList if call.function.words == 1 => {
            context.unbalanced_lists.get(&call.int(0)).copied()
        }
        _ => None,
    };
    if let (Some((list, _)), Some(opens)) = (context.list, opens_primitive)
        && context.unbalanced_lists.remove(&list) != Some(!opens)
    {
        context.unbalanced_lists.insert(list, opens);
    }
    let mut name = call.function.name;
    match opens_primitive.filter(|_| !context.only_compiles()) {
        Some(true) => {
            context.primitive.get_or_insert(unfinished);
            return;
        }
        Some(false) => (unfinished, name) = (context.primitive.take().flatten(), "glBegin"),
        None if context.primitive.is_some() => return,
        None => {}
    }
    let stalls = match role {
        Work::ReadPixels => !has_pixel_buffer(context, PIXEL_PACK_BUFFER_BINDING),
        role => role == Work::ReadBuffer,
    };
    if let Some(unfinished) = unfinished {
        let kind = if stalls { HostKind::Wait } else { HostKind::Submit };
        context.after(name, kind, unfinished);
    }
    let (memory, driver) = (&context.shared.memory, &context.driver);
    let refused = match role {
        _ if context.is_lost => None,
        // All that came before the read has finished.
        _ if stalls => {
            context.before_flush();
            return context.poll(true);
        }
        Work::BufferData => memory.set_storage(driver, Type::Buffer, call),
        Work::TexStorage => memory.set_storage(driver, Type::Texture, call),
        Work::RenderbufferStorage => memory.set_storage(driver, Type::Renderbuffer, call),
        Work::TexImage | Work::CopyTexImage if !context.only_compiles() => {
            memory.set_image(driver, call)
        }
        _ => None,
    };
    context.refused_bytes = refused.or(context.refused_bytes);
}
