//! What is known of a command buffer while it is being recorded.

use crate::gpu::Family;
use crate::lines::MeasuredCopy;
use crate::names::Program;
use crate::shader_clocks::TimedCopy;
use std::sync::Arc;
use warpglass_recorder::draw_sampler::Chooser;
use warpglass_trace::Missing;

/// Types of work, as bits, for telling whether a barrier waits for what is running.
pub mod running {
    pub const COMPUTE: u8 = 1;
    pub const TRANSFER: u8 = 2;
    pub const OTHER: u8 = 4;
    pub const ANY: u8 = COMPUTE | TRANSFER | OTHER;
}

#[derive(Clone, Copy)]
pub enum BindPoint {
    Graphics,
    Compute,
    Rays,
}

#[derive(Default)]
pub struct State {
    pub family: Family,
    pub is_secondary: bool,
    pub forbids_stamps: Option<Missing>,
    /// Whether a command may need more than to be noted: a timestamp, a record or a query.
    pub does_more: bool,
    /// Whether an interval is open.
    pub started: bool,
    /// The types of work in it.
    pub running: u8,
    /// The slot range whose block is being filled.
    pub filling: Option<usize>,
    pub pass: Option<OpenPass>,
    pub has_acted: bool,
    /// Whether the next work may overlap the last interval, on a GPU that timestamps do not hold up.
    pub may_overlap: bool,
    /// How many ops there were at the last barrier that changed an image's layout.
    pub layout_changed_at: Option<usize>,
    /// How many labels it has opened and not closed.
    pub open_labels: u32,
    pub bound: [Option<Program>; 3],
    /// Shader objects at the vertex or mesh stage, and at the fragment stage.
    pub shaders: [Option<Program>; 3],
    pub clocked: Clocked,
    /// Under `--lines`, the copy of the compute pipeline, and whether it is bound in that one's place.
    pub measured_copy: Option<(Arc<MeasuredCopy>, bool)>,
    pub counted: Counted,
    pub chooser: Chooser,
    pub run: DrawRun,
}

/// Whether the draws of the pipeline at hand are timed apart from their pass.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum DrawRun {
    #[default]
    Passed,
    /// They will be, from the first.
    Chosen,
    Timed,
}

pub struct OpenPass {
    pub subpass_views: Option<Arc<[u32]>>,
    pub subpass: usize,
    pub views: u32,
    pub suspends: bool,
    pub is_awaited: bool,
}

impl State {
    /// `inherited_views` is given for a secondary that lies wholly inside a render pass.
    pub fn new(
        family: Family,
        is_secondary: bool,
        forbids_stamps: Option<Missing>,
        inherited_views: Option<u32>,
    ) -> Self {
        let pass = inherited_views.map(|views| OpenPass {
            subpass_views: None,
            subpass: 0,
            views,
            suspends: false,
            is_awaited: false,
        });
        Self { family, is_secondary, forbids_stamps, pass, ..Self::default() }
    }

    /// Given inside a render pass, and zero without multiview.
    pub fn views(&self) -> Option<u32> {
        self.pass.as_ref().map(|pass| pass.views)
    }

    pub fn allows_stamps(&self) -> bool {
        self.forbids_stamps.is_none()
    }
}

/// The part of the state that serves `--detail shader`.
#[derive(Default)]
pub struct Clocked {
    /// What is bound for compute, if that is a timed copy.
    pub timed_copy: Option<TimedCopy>,
    /// The first unused record of the block that is being filled.
    pub next_record: Option<u32>,
    /// Whether all commands since the last barrier time themselves, if there are any.
    pub is_pure: Option<bool>,
    /// Barriers since the last timestamp, and the op of one that no command has followed yet.
    pub barriers: u8,
    pub last_barrier: Option<usize>,
}

impl Clocked {
    /// Comes with a timestamp that ends an interval.
    #[inline]
    pub fn restart(&mut self) {
        (self.is_pure, self.barriers, self.last_barrier) = (None, 0, None);
    }
}

/// The probes of the command and the pass that are being measured.
#[derive(Default)]
pub struct Counted {
    pub command: Option<u32>,
    pub pass: Option<u32>,
}
