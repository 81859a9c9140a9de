//! `--detail shader`, end to end on lavapipe.

#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "shared with the layer's other tests")]
#[path = "../vulkan/trial.rs"]
mod trial;

mod programs;
mod state;
mod times;

use std::path::PathBuf;

use support::Record;
use trial::{Mode, Outcome, Trial};

const SHADER: Mode = Mode { detail: "shader", readback: "copy" };

fn scenario(name: &str) -> Record {
    trial::on_lavapipe(support::example("vulkan-shaders")).arg(name)
}

fn on_newer(name: &str) -> Trial {
    Trial::of(scenario(name), SHADER).newer()
}

/// lavapipe's shader clock wraps every 4.3 s, and the work of that moment is timed as at `auto`.
/// This gives a run that had no such moment.
#[track_caller]
fn between_wraps(trial: impl Fn() -> Trial) -> Outcome {
    let mut runs = (0..20).map(|_| trial().run());
    runs.find(|run| !run.output.stderr.contains("clock wrapped")).expect("a run without a wrap")
}

impl Outcome {
    /// The kernels that are timed as at `auto`, and why.
    fn fallbacks(&self) -> Vec<[&str; 2]> {
        let list = self.report.other["fallbacks"].as_array().unwrap();
        list.iter().map(|it| ["name", "reason"].map(|key| it[key].as_str().unwrap())).collect()
    }

    /// `name` ran `calls` times, and each has a time of its own from the shader's clock.
    #[track_caller]
    fn assert_clocked(&self, name: &str, calls: u64) {
        self.assert_row(name, calls, 0, 0);
        assert!(!self.report.row(name).other["overlap"].is_null(), "{}", self.output.stderr);
        assert!(!self.output.stderr.contains("Some dispatches"), "{}", self.output.stderr);
        let events = self.named(name);
        assert!(
            events.len() as u64 == calls && events.iter().all(|it| it.count == 1),
            "{events:#?}"
        );
    }

    /// The modules that reached the fault layer with our clock in them.
    fn rewritten_modules(&self) -> Vec<PathBuf> {
        const EXTENSION: &[u8] = b"SPV_KHR_shader_clock";
        let files = std::fs::read_dir(self.folder.path().join("faults")).unwrap();
        let has_clock = |path: &PathBuf| {
            std::fs::read(path).unwrap().windows(EXTENSION.len()).any(|bytes| bytes == EXTENSION)
        };
        files.map(|entry| entry.unwrap().path()).filter(has_clock).collect()
    }
}
