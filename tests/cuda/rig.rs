//! Stand-ins for NVIDIA's libraries, compiled against its real headers.

use crate::support::{Record, Recording, Report, run, source, tool};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// Where a program's wheels put CUPTI, within a virtual environment.
pub const WHEEL: &str = "lib/python3.12/site-packages/nvidia/cu13/lib";

/// Holds `driver/` and the programs, and is a virtual environment with CUPTI's wheel.
pub static RIG: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = warpglass_tests::binary().with_file_name("cuda-stand-in");
    let (driver, cupti) = ("driver/libcuda.so.1", format!("{WHEEL}/libcupti.so.13"));
    let compile = |file: &str, output: &str, flags: &[&str]| {
        let output = root.join(output);
        std::fs::create_dir_all(output.parent().unwrap()).unwrap();
        // Test processes that run at once each replace the file in one step.
        let partial = output.with_extension(std::process::id().to_string());
        let mut cc = Command::new("cc");
        cc.current_dir(&root).arg("-isystem").arg(tool("cupti13/nvidia/cu13/include"));
        cc.arg("-I").arg(source("tests/cuda/stand_in"));
        cc.arg(source(&format!("tests/cuda/stand_in/{file}"))).arg("-o").arg(&partial);
        run(cc.args(flags).args(["-g", "-pthread", "-ldl"])).assert_success();
        std::fs::rename(partial, output).unwrap();
    };
    let nvml = "driver/libnvidia-ml.so.1";
    let parts = ["counters", "sampling"].map(|it| source(&format!("tests/cuda/stand_in/{it}.c")));
    for (file, output) in [("driver.c", driver), ("nvml.c", nvml), ("cupti.c", &cupti)] {
        let name = format!("-Wl,-soname,{}", output.rsplit('/').next().unwrap());
        let mut flags = vec!["-shared", "-fPIC", &name];
        flags.extend(parts.iter().filter_map(|it| it.to_str()).filter(|_| file == "cupti.c"));
        compile(file, output, &flags);
    }
    let path = format!("-Wl,-rpath,$ORIGIN/{WHEEL}");
    compile("program.c", "program", &[driver]);
    compile("sampled.c", "sampled", &[driver]);
    compile("program.c", "bound", &[driver, &cupti, &path, "-DLINKED", "-Wl,-z,now,-z,relro"]);
    compile("program.c", "lazy", &[driver, &cupti, &path, "-DLINKED", "-Wl,-z,lazy"]);
    root
});

/// Prepares to record any program where the stand-ins are the machine's only CUDA.
pub fn over_stand_in(program: impl AsRef<OsStr>) -> Record {
    Record::new(program).env("LD_LIBRARY_PATH", RIG.join("driver")).env("VIRTUAL_ENV", &*RIG)
}

/// Prepares to record a scenario of `program.c`.
pub fn scenario(name: &str) -> Record {
    over_stand_in(RIG.join("program")).arg(name)
}

/// A line for each kernel and stack of zones, such as `outer/inner/blur x2`.
pub fn kernels(recording: &Recording) -> Vec<String> {
    let mut counts = BTreeMap::<_, u32>::new();
    for event in recording.events_of("dispatch") {
        *counts.entry([event.zones, vec![event.name]].concat().join("/")).or_default() += 1;
    }
    counts.into_iter().map(|(path, count)| format!("{path} x{count}")).collect()
}

/// Whether the trace has a note with this code.
pub fn has_note(report: &Report, code: &str) -> bool {
    report.other["notes"].as_array().unwrap().iter().any(|note| note["code"] == code)
}

/// The message of the note with this code.
#[track_caller]
pub fn note(recording: &Recording, code: &str) -> String {
    let notes = &recording.report().other["notes"];
    let found = notes.as_array().unwrap().iter().find(|note| note["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {notes}"))["message"].as_str().unwrap().to_owned()
}
