//! OpenGL and OpenGL ES: a small preloaded library, which loads the agent into programs that use them.

mod preload;

use super::renderdoc;
use crate::agent::Agent;
use crate::back_end::{BackEnd, CaptureStart, CaptureTool, Diagnosis, Problem, TestProgram};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::Result;
use warpglass_capture::RenderDoc;
use warpglass_opengl::client;
use warpglass_runtime::settings;
use warpglass_trace::Api;

pub const BACK_END: BackEnd = BackEnd {
    api: Api::OpenGl,
    inject,
    prepare_options: |_, _| Ok(()),
    examine,
    // Many programs link libGL and never draw. These are loaded when one opens a display.
    libraries: &["libGLX_", "libEGL_"],
    needed_variables: &[&["LD_PRELOAD"], &[settings::AGENT.entry.variable]],
    explain_silence: || None,
    after_run: |_, _, _| None,
    keeps_budget: true,
    counters: None,
    capture: Some(CaptureTool {
        name: "RenderDoc",
        extension: RenderDoc::EXTENSION,
        application: None,
        is_installed: || renderdoc::library().is_some(),
        start: CaptureStart::Variables(renderdoc::preload),
    }),
    test_program: TestProgram {
        run: || client::run_known_work().map(|()| 1).map_err(anyhow::Error::msg),
        kernels: &[client::KERNEL],
        launches: client::LAUNCHES,
        threads: client::THREADS,
        transfers: client::TRANSFERS,
    },
    demo: None,
};

fn inject(agent: &Agent, _: &Options, variables: &mut Variables) -> Result<()> {
    variables.preload(&preload::install(agent)?);
    Ok(())
}

fn examine() -> Diagnosis {
    let install = "install your GPU's OpenGL driver, or libegl1 and libgl1-mesa-dri for one that runs on the CPU";
    match client::describe() {
        Ok((device, limit)) => Diagnosis {
            found: vec![device],
            warnings: Vec::from_iter(
                limit.map(|it| Problem::new(it, "use a driver for a real GPU, or a newer one")),
            ),
            obstacle: None,
        },
        // A program may still reach a driver through GLX, or bring its own.
        Err(cause) if client::has_glx() => Diagnosis {
            warnings: vec![Problem::new(
                format!("GLX is installed, but was not tried, and {cause}"),
                install,
            )],
            ..Diagnosis::default()
        },
        Err(cause) => Problem::new(cause, install).into(),
    }
}
