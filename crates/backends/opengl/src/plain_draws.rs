//! The short way for the commonest call: one more draw with the same program in the open pass.

use crate::context::{COMMANDS_BETWEEN_POLLS, Context, MAX_LOG};
use crate::log::{Draw, Op};
use warpglass_recorder::ranges::python;
use warpglass_trace::KernelId;

/// What the last draw has shown: while `state` stays the same, a draw needs only to be counted.
#[derive(Clone, Copy)]
pub struct Plain {
    state: [u32; 4],
    /// There is none if the pass is not recorded.
    kernel: Option<KernelId>,
}

impl Context {
    #[inline]
    fn draw_state(&self) -> [u32; 4] {
        let (bindings, version) = (&self.bindings, self.shared.programs.version());
        [bindings.program, bindings.pipeline, version, python::changes()]
    }

    /// Lets the next draws take the short way. A pipeline's stages can change unseen by the state.
    pub fn allow_plain_draws(&mut self, kernel: Option<KernelId>) {
        let is_followed = self.bindings.program != 0 || self.bindings.pipeline == 0;
        self.plain = (is_followed && self.recorder.monitor.is_none())
            .then(|| Plain { state: self.draw_state(), kernel });
    }

    /// Counts a draw if nothing else is to be done for it, and says whether that was so.
    #[inline]
    pub fn add_plain_draw(&mut self, vertices: u32, instances: u32) -> bool {
        let Some(plain) = self.plain.filter(|plain| plain.state == self.draw_state()) else {
            return false;
        };
        let Some(kernel) = plain.kernel else { return true };
        if self.unpolled >= COMMANDS_BETWEEN_POLLS || self.draws.len() + self.log.len() >= MAX_LOG {
            return false;
        }
        self.note_command();
        self.draws.push(Draw { kernel, vertices, instances });
        match self.log.last_mut() {
            Some(Op::Draws(count)) => *count += 1,
            _ => self.log.push(Op::Draws(1)),
        }
        true
    }
}
