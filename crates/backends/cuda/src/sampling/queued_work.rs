//! Waiting a limited time for a context's work. CUPTI waits without a limit when sampling stops.

use crate::driver::{Driver, LIBRARY};
use std::time::{Duration, Instant};
use warpglass_runtime::library::{Library, functions};

const NOT_READY: u32 = 600;

functions!(Functions {
    create = "cuEventCreate"(*mut usize, u32);
    record = "cuCtxRecordEvent"(usize, usize);
    query = "cuEventQuery"(usize);
    destroy = "cuEventDestroy_v2"(usize);
});

/// Whether the work that is queued now is still running after `wait`. Drivers before CUDA 12.5 cannot tell.
///
/// # Safety
/// `context` is live, and none of its streams is being captured.
pub unsafe fn outlasts(driver: &Driver, context: usize, wait: Duration) -> Option<bool> {
    let functions = Functions::load(&Library::loaded(LIBRARY)?).ok()?;
    let (deadline, mut event) = (Instant::now() + wait, 0);
    // SAFETY: as the caller promises, and the event is used only until it is destroyed.
    unsafe {
        driver.within(context, || {
            ((functions.create)(&mut event, 0) == 0).then_some(())?;
            let mut is_busy = (functions.record)(context, event) == 0;
            while is_busy && Instant::now() < deadline {
                std::thread::sleep(Duration::from_micros(200));
                is_busy = (functions.query)(event) == NOT_READY;
            }
            (functions.destroy)(event);
            Some(is_busy)
        })?
    }
}
