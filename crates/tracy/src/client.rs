//! Tracy's own client, which is one for each process.

use crate::Site;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tracy_client_sys as sys;
use warpglass_runtime::{settings, spawn_quiet_thread, warn};
use warpglass_trace::{Api, HostNs};

/// How long the viewer gets to take what is left.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const WAIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

const CALIBRATED: u8 = 1;

/// What a [`Feed`](crate::Feed) asks of Tracy. Times are nanoseconds on the host's clock.
pub trait Client {
    /// Whether a viewer is there.
    fn is_connected(&self) -> bool;
    /// Makes a context, whose clock shows `now_ns`.
    fn new_context(&mut self, context: u8, api: Api, name: &str, now_ns: u64);
    /// Tells Tracy that the context's clock shows `now_ns`, and keeps pace with its own.
    fn calibrate(&mut self, context: u8, now_ns: u64);
    /// Opens a zone.
    fn begin(&mut self, context: u8, site: Site<'_>, time_ns: u64);
    /// Closes the innermost zone.
    fn end(&mut self, context: u8, time_ns: u64);
}

/// The running client.
#[derive(Debug)]
pub struct Tracy {
    /// False if the application runs the client itself.
    is_ours: bool,
    /// Tracy cannot show anything earlier.
    pub(crate) started: HostNs,
}

impl Tracy {
    /// Starts the client unless it is running, says so on stderr, and waits for a viewer as long as
    /// [`settings::TRACY_WAIT`] asks.
    ///
    /// # Safety
    /// A process calls this once, and not while another thread starts or stops the client.
    pub unsafe fn start() -> Option<Self> {
        // SAFETY: this only reads a flag.
        let is_ours = unsafe { sys::___tracy_profiler_started() } == 0;
        if is_ours {
            // Started from a quiet thread, Tracy's threads take none of the program's signals.
            // SAFETY: the client is not running.
            let start = || unsafe { sys::___tracy_startup_profiler() };
            spawn_quiet_thread("warpglass-tracy", start).ok()?.join().ok()?;
            let port = std::env::var("TRACY_PORT")
                .map_or("8086 (or the next free port)".into(), |port| {
                    port.escape_debug().to_string()
                });
            warn(&format!("connect Tracy {} to 127.0.0.1:{port}", crate::viewer_version()));
        }
        let tracy = Self { is_ours, started: HostNs::now() };
        let patience = settings::TRACY_WAIT.get().unwrap_or_default();
        let waiting = Instant::now();
        while !tracy.is_connected() && waiting.elapsed() < patience {
            std::thread::sleep(WAIT_POLL_INTERVAL);
        }
        Some(tracy)
    }

    /// Whether a viewer is there.
    pub fn is_connected(&self) -> bool {
        // SAFETY: the client runs as long as this value lives.
        unsafe { sys::___tracy_connected() != 0 }
    }

    /// Ends a frame at this moment, unless the application runs the client and so marks its own.
    pub fn mark_frame(&self) {
        if self.is_ours {
            // SAFETY: the client is running, and null names its main set of frames.
            unsafe { sys::___tracy_emit_frame_mark(std::ptr::null()) };
        }
    }

    /// Gives the viewer a few seconds to take what is left, and stops the client.
    pub fn stop(self) {
        if self.is_ours {
            let (stopped, has_stopped) = mpsc::channel::<()>();
            let _ = spawn_quiet_thread("warpglass-tracy", move || {
                // SAFETY: we started the client, and this value was the only way to it.
                unsafe { sys::___tracy_shutdown_profiler() };
                drop(stopped);
            });
            let _ = has_stopped.recv_timeout(STOP_TIMEOUT);
        }
    }
}

/// Tracy's `GpuContextType`.
fn context_type(api: Api) -> u8 {
    match api {
        Api::OpenGl => 1,
        Api::Vulkan => 2,
        Api::OpenCl => 3,
        Api::Metal => 6,
        Api::Cuda => 8,
        _ => 7,
    }
}

// The serial calls keep their order whichever thread makes them. Each query gets its time at once, so
// one query id is enough.
impl Client for std::sync::Arc<Tracy> {
    fn is_connected(&self) -> bool {
        Tracy::is_connected(self)
    }

    fn new_context(&mut self, context: u8, api: Api, name: &str, now_ns: u64) {
        // SAFETY: the client is running, and copies the name.
        unsafe {
            sys::___tracy_emit_gpu_new_context_serial(sys::___tracy_gpu_new_context_data {
                gpuTime: now_ns as i64,
                period: 1.0,
                context,
                flags: CALIBRATED,
                type_: context_type(api),
            });
            let (len, name) = (name.len() as u16, name.as_ptr().cast());
            sys::___tracy_emit_gpu_context_name_serial(sys::___tracy_gpu_context_name_data {
                context,
                name,
                len,
            });
        }
    }

    fn calibrate(&mut self, context: u8, now_ns: u64) {
        // The viewer takes its rate from the last two calibrations that it saw, and may have missed
        // our previous one. Two that are a nanosecond apart give it a rate of exactly 1.
        for time_ns in [now_ns, now_ns + 1] {
            let data = sys::___tracy_gpu_calibration_data {
                gpuTime: time_ns as i64,
                cpuDelta: 1,
                context,
            };
            // SAFETY: the client is running, and the context exists.
            unsafe { sys::___tracy_emit_gpu_calibration_serial(data) };
        }
    }

    fn begin(&mut self, context: u8, Site { name, file, line, color }: Site<'_>, time_ns: u64) {
        // SAFETY: the client is running; it copies the strings, and takes over the location.
        unsafe {
            let (function, file_len, name_len) = (name.as_ptr().cast(), file.len(), name.len());
            let srcloc = sys::___tracy_alloc_srcloc_name(
                line,
                file.as_ptr().cast(),
                file_len,
                function,
                0,
                function,
                name_len,
                color,
            );
            let data = sys::___tracy_gpu_zone_begin_data { srcloc, queryId: 0, context };
            sys::___tracy_emit_gpu_zone_begin_alloc_serial(data);
        }
        self.time(context, time_ns);
    }

    fn end(&mut self, context: u8, time_ns: u64) {
        // SAFETY: the client is running, and a zone is open.
        unsafe {
            sys::___tracy_emit_gpu_zone_end_serial(sys::___tracy_gpu_zone_end_data {
                queryId: 0,
                context,
            })
        };
        self.time(context, time_ns);
    }
}

impl Tracy {
    fn time(&self, context: u8, time_ns: u64) {
        let data = sys::___tracy_gpu_time_data { gpuTime: time_ns as i64, queryId: 0, context };
        // SAFETY: the client is running, and the query awaits its time.
        unsafe { sys::___tracy_emit_gpu_time_serial(data) };
    }
}
