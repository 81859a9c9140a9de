//! What prologues leave for their epilogues. For the calls that come with each launch, that takes no
//! allocation.

use crate::ffi::{Handle, Status};
use crate::tracker::memory::Request;
use crate::tracker::{Appended, Tracker};
use std::num::NonZeroUsize;
use warpglass_trace::{HostKind, HostNs};

/// What to do after a call.
pub enum After {
    Appended(Appended),
    GroupSize(Handle, [u32; 3]),
    /// A call to record, and the execution that has ended if the call succeeds.
    HostCall(Option<(HostKind, &'static str, HostNs)>, Option<u64>),
    Allocated(Request),
    Call(Call),
}

/// Its second argument says whether the call succeeded.
type Closure = dyn FnOnce(&mut Tracker, bool);

pub struct Call(Box<Closure>);

// SAFETY: it may hold the program's pointers, but only the thread that made it has its token.
unsafe impl Send for Call {}

impl After {
    pub fn call(then: impl FnOnce(&mut Tracker, bool) + 'static) -> Self {
        Self::Call(Call(Box::new(then)))
    }

    #[inline]
    pub fn run(self, tracker: &mut Tracker, status: Status) {
        let succeeded = status.is_ok();
        match self {
            // SAFETY: this runs when the call that made the request returns.
            Self::Allocated(request) => unsafe { tracker.memory.allocated(request, status) },
            Self::Appended(appended) => tracker.appended(appended, succeeded),
            Self::GroupSize(kernel, size) if succeeded => {
                tracker.kernels.set_group_size(kernel, size)
            }
            Self::GroupSize(..) => {}
            Self::HostCall(call, awaited) => {
                if let Some(execution) = awaited.filter(|_| succeeded) {
                    tracker.has_ended(execution);
                }
                if let Some((kind, function, start)) = call {
                    tracker.host_call(kind, function, start);
                }
            }
            Self::Call(Call(then)) => then(tracker, succeeded),
        }
    }
}

/// A place for each call that is under way, so at most one for each thread.
#[derive(Default)]
pub struct Epilogues(Vec<Option<After>>);

impl Epilogues {
    #[inline]
    pub fn keep(&mut self, after: After) -> NonZeroUsize {
        let place = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[place] = Some(after);
        NonZeroUsize::MIN.saturating_add(place)
    }

    #[inline]
    pub fn take(&mut self, token: NonZeroUsize) -> Option<After> {
        self.0.get_mut(token.get() - 1)?.take()
    }
}
