//! Which faults are wanted, and the log of what happened.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

/// `VULKAN_FAULTS`: words and `word=value` pairs, separated by commas.
///
/// Some strike only during the *spell*: from when a dispatch 13 workgroups wide is recorded
/// until one of another width is.
#[derive(Default)]
pub struct Faults {
    /// `bits=N`: the counter's width.
    pub bits: Option<u32>,
    /// `period=NS`: the length of a tick.
    pub period: Option<f32>,
    /// `wrap-in=MS`: the counter first wraps this long after the device is created.
    pub wrap_in_ms: Option<f64>,
    /// `offset=S`: how far the device's clock is ahead of the host's.
    pub offset_s: f64,
    /// `drift=PPM`: how much faster it runs.
    pub drift_ppm: f64,
    /// `noisy-calibration`: after the first few, calibrations are out by up to 2 ms, and say so.
    pub noisy_calibration: bool,
    /// `no-calibration`: the extensions are hidden.
    pub no_calibration: bool,
    /// `no-host-reset`: likewise, and the feature.
    pub no_host_reset: bool,
    /// `results=KIND`, during the spell.
    pub results: Option<Results>,
    /// `tiler`: all timestamps inside one render pass are equal.
    pub tiler: bool,
    /// `mali`: the vendor is Arm.
    pub mali: bool,
    /// `pipelined`: as on RADV and ANV, work does not wait for a timestamp. A dispatch that no barrier
    /// holds back has ended by the time of the timestamp before it.
    pub pipelined: bool,
    /// `suspends`: as on Adreno, the counter starts anew at a submission after an idle time.
    pub suspends: bool,
    /// `pools=N`: query pools after the first N are refused.
    pub pools: Option<u32>,
    /// `no-memory`: memory is refused for buffers that are not storage buffers.
    pub no_memory: bool,
    /// `lose-device`: the first submission of the spell loses the device.
    pub lose_device: bool,
    /// `queues`: family 0 has two queues; family 1 only copies; family 2 has no timestamps.
    pub queues: bool,
    /// `skip-resets`: queries are never reset, for a validation layer beneath this one to notice.
    pub skip_resets: bool,
    /// `counters`: the device has performance queries and compiler statistics.
    pub counters: bool,
    /// `many-pools`: a command buffer may use several pools of those queries.
    pub many_pools: bool,
    /// `deny-counters`: the profiling lock is refused, and the vendor is Intel, whose driver does so.
    pub deny_counters: bool,
    /// `discrete`: the device claims to be a discrete GPU.
    pub discrete: bool,
    /// `no-shader-clock`: the extension is hidden, and its features.
    pub no_shader_clock: bool,
    /// `dump-shaders`: each shader module's code is written beside the log, as `0.spv` and so on.
    pub dump_shaders: bool,
    /// `stall=MS`: the first `vkGetFenceStatus` takes this long.
    pub stall_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Results {
    /// Unavailable at the first two asks.
    Late,
    /// Never available.
    Unavailable,
    Zero,
    /// From two seconds earlier.
    Stale,
    /// Each earlier than the one before.
    Backwards,
}

pub static FAULTS: LazyLock<Faults> = LazyLock::new(|| {
    let mut faults = Faults::default();
    let list = std::env::var("VULKAN_FAULTS").unwrap_or_default();
    for item in list.split(',').filter(|item| !item.is_empty()) {
        let (word, value) = item.split_once('=').unwrap_or((item, ""));
        let number = || -> f64 { value.parse().unwrap_or_else(|_| panic!("bad fault {item}")) };
        match (word, value) {
            ("bits", _) => faults.bits = Some(number() as u32),
            ("period", _) => faults.period = Some(number() as f32),
            ("wrap-in", _) => faults.wrap_in_ms = Some(number()),
            ("offset", _) => faults.offset_s = number(),
            ("drift", _) => faults.drift_ppm = number(),
            ("noisy-calibration", "") => faults.noisy_calibration = true,
            ("no-calibration", "") => faults.no_calibration = true,
            ("no-host-reset", "") => faults.no_host_reset = true,
            ("results", "late") => faults.results = Some(Results::Late),
            ("results", "unavailable") => faults.results = Some(Results::Unavailable),
            ("results", "zero") => faults.results = Some(Results::Zero),
            ("results", "stale") => faults.results = Some(Results::Stale),
            ("results", "backwards") => faults.results = Some(Results::Backwards),
            ("pipelined", "") => faults.pipelined = true,
            ("suspends", "") => faults.suspends = true,
            ("mali", "") => faults.mali = true,
            ("tiler", "") => faults.tiler = true,
            ("pools", _) => faults.pools = Some(number() as u32),
            ("no-memory", "") => faults.no_memory = true,
            ("lose-device", "") => faults.lose_device = true,
            ("skip-resets", "") => faults.skip_resets = true,
            ("counters", "") => faults.counters = true,
            ("many-pools", "") => faults.many_pools = true,
            ("deny-counters", "") => faults.deny_counters = true,
            ("discrete", "") => faults.discrete = true,
            ("no-shader-clock", "") => faults.no_shader_clock = true,
            ("dump-shaders", "") => faults.dump_shaders = true,
            ("stall", _) => faults.stall_ms = Some(number() as u64),
            ("queues", "") => faults.queues = true,
            _ => panic!("unknown fault {item}"),
        }
    }
    faults
});

/// Appends the line `WHAT VALUE` to the log, if there is one.
pub fn log(what: &str, value: u64) {
    static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
        let path = std::env::var_os("VULKAN_FAULTS_LOG")?;
        Some(File::options().create(true).append(true).open(path).expect("a writable log"))
    });
    if let Some(mut file) = LOG.as_ref() {
        file.write_all(format!("{what} {value}\n").as_bytes()).expect("room for the log");
    }
}
