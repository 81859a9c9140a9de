//! Every setting: its help, type, variable, parser and flag.

use super::capture_trigger::CaptureTrigger;
use super::setting::Group::{Destination, Flight, Program, Recorder, Runs};
use super::setting::{Entry, Form, Input, Setting, parse_path, table};
use super::snapshot_trigger::SnapshotTrigger;
use super::values::*;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;
use warpglass_trace::units::parse_duration;
use warpglass_trace::{Api, HostNs, Keep, Pattern};

/// What the name of every variable starts with.
pub const PREFIX: &str = "WARPGLASS_";

const COUNTING: &str = "Hardware counters";
const CAPTURING: &str = "Captures for a debugger";
const ONE_API: &str = "For one API";

table! {
    /// Where the trace goes; {host}, {pid} and {rank} expand. By default it is
    /// PROGRAM-DATE-TIME.wgt.
    OUTPUT: PathBuf = "WARPGLASS_OUTPUT", parse_path,
        Form::flag(Destination, "output", "PATH").short('o');
    /// Replace an existing trace.
    FORCE: bool = "WARPGLASS_FORCE", parse_switch, Form::switch(Destination, "force");

    /// Record only these APIs, such as vulkan,cuda; `warpglass doctor` names them all. By default
    /// every API that the program uses is recorded.
    API: Vec<Api> = "WARPGLASS_API", parse_apis, Form::flag(Program, "api", "LIST").repeatable(",");
    /// Where Vulkan work is timed: round each command buffer (submit), wherever the program already
    /// waits (auto), after every command, which stops overlap (command), or also inside each compute
    /// shader, which keeps it (shader). On OpenGL and Metal too, command times each command.
    DETAIL: Detail = "WARPGLASS_DETAIL", parse_detail,
        Form::flag(Program, "detail", "LEVEL").default("auto");
    /// Begin recording this long after the program starts, such as 10s.
    START_AFTER: Duration = "WARPGLASS_START_AFTER", parse_duration,
        Form::flag(Program, "start-after", "TIME");
    /// Stop recording after this long; the program goes on.
    DURATION: Duration = "WARPGLASS_DURATION", parse_duration,
        Form::flag(Program, "duration", "TIME");
    /// Load into the program, and time nothing until `warpglass attach` asks. CUDA cannot stand by.
    STANDBY: bool = "WARPGLASS_STANDBY", parse_switch, Form::switch(Program, "standby").linux_only();
    /// Take no call stacks and no samples of the program's threads. Stacks put the paths of files and
    /// the names of functions in the trace.
    NO_STACKS: bool = "WARPGLASS_NO_STACKS", parse_switch, Form::switch(Program, "no-stacks");

    /// Also measure inside CUDA kernels and Vulkan compute and fragment shaders, and store their code
    /// and source, for `warpglass annotate`. Of OpenGL programs, store the GLSL. Kernels of other APIs
    /// get no lines.
    LINES: bool = "WARPGLASS_LINES", parse_switch, Form::switch(Program, "lines");

    /// Hardware counters to read: portable names, the driver's names, or sets such as why. With
    /// @time after them they are sampled, instead of read round each kernel.
    COUNTERS: String = "WARPGLASS_COUNTERS", parse_text,
        Form::flag(Program, "counters", "LIST").under(COUNTING);
    /// The time between samples of counters. By default it is 1ms.
    SAMPLE_PERIOD: Duration = "WARPGLASS_SAMPLE_PERIOD", parse_sample_period,
        Form::flag(Program, "sample-period", "TIME").under(COUNTING);
    /// Read counters only for kernels of this name; * stands for any text.
    ONLY: Vec<Pattern> = "WARPGLASS_ONLY", parse_patterns,
        Form::flag(Program, "only", "PATTERN").repeatable("\n").under(COUNTING);
    /// Read counters for at most this many executions of each kernel.
    COUNTER_LIMIT: NonZeroU64 = "WARPGLASS_COUNTER_LIMIT", parse_count,
        Form::flag(Program, "counter-limit", "N").under(COUNTING);

    /// Capture with RenderDoc, Nsight Compute or Metal: NAME:N (the Nth execution of a kernel),
    /// frame:N, zone:NAME:N, between:MARK:N or slower-than:TIME.
    CAPTURE: CaptureTrigger = "WARPGLASS_CAPTURE", str::parse,
        Form::flag(Program, "capture", "TRIGGER").under(CAPTURING);
    /// End the capture after this many dispatches and draws. By default it ends with its target.
    CAPTURE_LIMIT: NonZeroU64 = "WARPGLASS_CAPTURE_LIMIT", parse_count,
        Form::flag(Program, "capture-limit", "N").under(CAPTURING);
    /// Where the capture goes; {host}, {pid} and {rank} expand, and Metal also takes `xcode`. By
    /// default it goes beside the trace.
    CAPTURE_TO: PathBuf = "WARPGLASS_CAPTURE_TO", parse_path,
        Form::flag(Program, "capture-to", "PATH").under(CAPTURING);

    /// Time only as much Vulkan, OpenGL, OpenCL and Metal work as costs this share of the run, such as 1%;
    /// counts stay exact, and totals become estimates.
    BUDGET: f64 = "WARPGLASS_BUDGET", parse_share, Form::flag(Program, "budget", "PERCENT");

    /// Level Zero: do not execute kernels of this name, in which * is any text, to see what the
    /// program costs without them. This changes its results.
    SKIP_EXECUTION: String = "WARPGLASS_SKIP_EXECUTION", parse_text,
        Form::flag(Program, "skip-execution", "PATTERN").linux_only().under(ONE_API);
    /// CUDA: record all the program's calls, such as launches and allocations, and not only those that wait.
    HOST_CALLS: bool = "WARPGLASS_HOST_CALLS", parse_switch,
        Form::switch(Program, "host-calls").linux_only().under(ONE_API);
    /// CUDA: record each PyTorch operator, forward and backward, with its shapes and its module.
    TORCH_OPS: bool = "WARPGLASS_TORCH_OPS", parse_switch,
        Form::switch(Program, "torch-ops").linux_only().under(ONE_API);
    /// CUDA: with cuda-profiler, record only between cudaProfilerStart and cudaProfilerStop.
    BETWEEN: Between = "WARPGLASS_BETWEEN", parse_between,
        Form::flag(Program, "between", "CALLS").linux_only().under(ONE_API);
    /// CUDA: run kernels several times, to read counters that need it and those of graphs.
    REPLAY: bool = "WARPGLASS_REPLAY", parse_switch,
        Form::switch(Program, "replay").linux_only().under(COUNTING);

    /// Keep only the latest events, such as 30s or 200MB of them, and totals of the whole run.
    KEEP_LAST: Keep = "WARPGLASS_KEEP_LAST", parse_keep,
        Form::flag(Flight, "keep-last", "TIME|SIZE");
    /// With --keep-last, save a snapshot on kernel:TIME, kernel:NAME:TIME, frame:TIME or stall:TIME,
    /// as well as on device loss.
    SNAPSHOT_ON: Vec<SnapshotTrigger> = "WARPGLASS_SNAPSHOT_ON", SnapshotTrigger::parse_list,
        Form::flag(Flight, "snapshot-on", "TRIGGER").repeatable(";");
    /// Of those snapshots, keep the first and the latest, this many in all.
    MAX_SNAPSHOTS: NonZeroUsize = "WARPGLASS_MAX_SNAPSHOTS", parse_count,
        Form::flag(Flight, "max-snapshots", "N").default("8");

    /// Print no summary.
    QUIET: bool = "WARPGLASS_QUIET", parse_switch, Form::switch(Recorder, "quiet").short('q');
    /// Print each command as it completes, with its launch size.
    VERBOSE: bool = "WARPGLASS_VERBOSE", parse_switch, Form::switch(Recorder, "verbose").short('v');
    /// Also feed a Tracy viewer, live, on localhost.
    TRACY: bool = "WARPGLASS_TRACY", parse_switch, Form::switch(Recorder, "tracy");
    /// Keep the figures of the recording in this file as OpenMetrics text, for Prometheus's node
    /// exporter; {host}, {pid} and {rank} expand.
    METRICS_FILE: PathBuf = "WARPGLASS_METRICS_FILE", parse_path,
        Form::flag(Recorder, "metrics-file", "PATH");
    /// Run the program N times, for `diff`; the trace is then a folder of N traces.
    REPEAT: NonZeroU32 = "WARPGLASS_REPEAT", parse_count, Form::flag(Runs, "repeat", "N");

    /// How long to wait for a Tracy viewer at the start, such as 10s.
    TRACY_WAIT: Duration = "WARPGLASS_TRACY_WAIT", parse_duration, Form::Variable;
    /// 1 or 0 starts the zones library switched on or off, whatever the program chose.
    ZONES: bool = "WARPGLASS_ZONES", parse_switch, Form::Variable;
    /// The path of the CUPTI library to load, instead of searching for one.
    CUPTI: PathBuf = "WARPGLASS_CUPTI", parse_path, Form::Variable;
    /// The path of Nsight Compute's command `ncu`, instead of searching for it.
    NCU: PathBuf = "WARPGLASS_NCU", parse_path, Form::Variable;
    /// More options for `ncu`, separated by spaces.
    NCU_OPTIONS: String = "WARPGLASS_NCU_OPTIONS", parse_text, Form::Variable;
    /// With 1, RenderDoc keeps its control port, which is open to every network and has no password.
    RENDERDOC_LISTEN: bool = "WARPGLASS_RENDERDOC_LISTEN", parse_switch, Form::Variable;
    /// With 0, a Metal sample inside an encoder does not wait for the commands before it.
    METAL_BARRIERS: bool = "WARPGLASS_METAL_BARRIERS", parse_switch, Form::Variable;
    /// host or copy chooses how Vulkan timestamps are read back, where both ways can work.
    VULKAN_READBACK: Readback = "WARPGLASS_VULKAN_READBACK", parse_readback, Form::Variable;
    /// With any value, the Vulkan loader leaves the layer out.
    VULKAN_DISABLE: String = "WARPGLASS_VULKAN_DISABLE", parse_text, Form::Variable;

    /// With 1, the Vulkan loader loads the layer.
    VULKAN_LAYER: bool = "WARPGLASS_VULKAN_LAYER", parse_switch, Form::Internal;
    /// A copy of `OPENCL_LAYERS`, which some loaders cut short as they read it.
    OPENCL_LAYERS: String = "WARPGLASS_OPENCL_LAYERS", parse_text, Form::Internal;
    /// The host time at which `record` started the program.
    STARTED_NS: HostNs = "WARPGLASS_STARTED_NS", parse_host_time, Form::Internal;
    /// The device and inode of the stderr that the program was started with, where warnings may go.
    STDERR: String = crate::stderr::VARIABLE, parse_text, Form::Internal;
    /// The path of the injected library, for the preloaded one and the Python package.
    AGENT: PathBuf = "WARPGLASS_AGENT", parse_path, Form::Internal;
    /// Tells the Python package to make its zones NVTX ranges, for Nsight Compute.
    UNDER_NCU: bool = "WARPGLASS_UNDER_NCU", parse_switch, Form::Internal;
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn each_flag_is_named_like_its_variable_and_takes_its_own_default() {
        let variables: BTreeSet<_> = ALL.iter().map(|entry| entry.variable).collect();
        assert_eq!(variables.len(), ALL.len());
        for entry in ALL {
            let name = entry.variable.strip_prefix(PREFIX).unwrap();
            if let Form::Flag(flag) = entry.form {
                assert_eq!(flag.long.to_uppercase().replace('-', "_"), name);
                assert_eq!(
                    flag.default.map_or(Ok(()), |text| (entry.check)(text.as_ref())),
                    Ok(())
                );
            }
        }
    }
}
