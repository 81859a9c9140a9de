//! Loading CUPTI's functions for counters, and calling them.

use super::abi;
use crate::cupti::{Cupti, Error};
use crate::obstacle::Obstacle;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use warpglass_runtime::library::Library;

/// CUPTI loads these by their bare names, which fails unless they are loaded already.
pub const HELPERS: [&str; 2] = ["libnvperf_host.so", "libnvperf_target.so"];

pub struct Perf {
    cupti: Cupti,
    functions: FxHashMap<&'static str, unsafe extern "C" fn(*mut c_void) -> u32>,
    initialized: OnceLock<Result<(), Obstacle>>,
    is_abandoned: AtomicBool,
}

impl Perf {
    /// Looks up the functions, and calls none.
    pub fn open(cupti: &Cupti) -> Result<Arc<Self>, Obstacle> {
        let path = &cupti.path;
        let too_old = |name| {
            Obstacle::new(
                format!("{} has no {name}", path.display()),
                "use the CUPTI of CUDA 12.6 Update 2 or later",
            )
        };
        let library = Library::open(path).map_err(|_| too_old(abi::FUNCTIONS[0]))?;
        let find = |&name: &&'static str| {
            // SAFETY: each takes one pointer and returns a status, as a test checks.
            Ok((name, unsafe { library.function(name) }.ok_or_else(|| too_old(name))?))
        };
        let functions = abi::FUNCTIONS.iter().map(find).collect::<Result<_, _>>()?;
        for helper in HELPERS {
            // They may as well be on the dynamic linker's path.
            let _ = Library::open(path.with_file_name(helper));
        }
        Ok(Arc::new(Self {
            cupti: cupti.clone(),
            functions,
            initialized: OnceLock::new(),
            is_abandoned: AtomicBool::new(false),
        }))
    }

    /// Makes every further call fail, because CUPTI has freed the objects that they name.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    /// This needs an initialised driver.
    pub(super) fn initialize(&self) -> Result<(), Obstacle> {
        // SAFETY: the parameters hold no pointer.
        let initialize = || unsafe { self.call(abi::Initialize::default()) }.map(drop);
        self.initialized.get_or_init(initialize).clone()
    }

    /// # Safety
    /// The handles in `parameters` are live, and the pointers valid for the lengths beside them.
    pub(super) unsafe fn call<T: abi::Call>(&self, mut parameters: T) -> Result<T, Obstacle> {
        if self.is_abandoned.load(Ordering::Relaxed) {
            return Err(Obstacle::new("CUPTI has stopped", "see the error that it gave"));
        }
        // SAFETY: the function takes this struct, whose contents the caller vouches for.
        match unsafe { self.functions[T::FUNCTION]((&raw mut parameters).cast()) } {
            0 => Ok(parameters),
            code => Err(self.cupti.explain_counters(T::FUNCTION, Error(code))),
        }
    }
}
