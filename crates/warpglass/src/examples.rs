//! The examples that `--help` and the manual page end with.

use clap::Command;
use std::fmt::Write;

/// For each command, the arguments of some uses and what they do. The unnamed one is `warpglass` itself.
const EXAMPLES: &[(&str, &[[&str; 2]])] = &[
    (
        "",
        &[
            ["record -o run.wgt -- python train.py", "Find out what is slow"],
            ["view run.wgt", "Look into it in a browser"],
            ["diff before.wgt after.wgt", "See what a change did"],
            ["doctor", "Check what this machine can record"],
        ],
    ),
    (
        "record",
        &[
            ["record -- python train.py", "Record a whole run"],
            ["record --start-after 30s --duration 10s -- ./game", "Record ten seconds of it"],
            ["record --repeat 5 -o base.wgt -- ./bench", "Record five runs, for diff"],
            ["record --counters why --only '*gemm*' -- ./app", "Ask what limits a CUDA kernel"],
            ["record --lines -- ./game", "Measure the lines of Vulkan shaders"],
            ["record --keep-last 30s -- ./server", "Keep only the last 30 seconds"],
        ],
    ),
    (
        "report",
        &[
            ["report run.wgt", "The step, the verdict and the findings"],
            ["report run.wgt --by step", "A row for each step or frame"],
            ["report run.wgt --by caller", "A row for each line that launches work"],
            ["report run.wgt --by operator", "Shapes, FLOP/s and the bandwidth of collectives"],
            ["report run.wgt --frames 26", "One slow frame"],
            ["report run.wgt --name '*gemm*' --by shape", "Some kernels, split by launch size"],
            ["report run.wgt --format json", "Everything, for a script"],
        ],
    ),
    (
        "annotate",
        &[
            ["annotate run.wgt", "The lines of the longest shader"],
            ["annotate run.wgt 'blur*' --disassembly", "The instructions of some others"],
        ],
    ),
    (
        "view",
        &[
            ["view run.wgt", "Open the page"],
            ["view run.wgt --steps 10..20", "Open a page of those steps"],
        ],
    ),
    (
        "diff",
        &[
            ["diff base.wgt new.wgt", "Show what changed"],
            ["diff base.wgt new.wgt --fail-above 5%", "Fail on a regression, as a gate for CI"],
            ["diff base.wgt new.wgt -o diff.html", "Write the comparison as a page"],
        ],
    ),
    (
        "export",
        &[
            ["export run.wgt -o run.html", "A page to keep or share"],
            ["export run.wgt -o run.pftrace", "For ui.perfetto.dev"],
            ["export run.wgt -o run.pb.gz", "A flame graph for pprof or speedscope"],
            ["export run.wgt -o events.parquet", "For DuckDB, pandas or Spark"],
            ["export run.wgt --format jsonl -o -", "To standard output"],
        ],
    ),
    ("attach", &[["attach 4242 --duration 10s", "Record a program that stands by"]]),
    ("snapshot", &[["snapshot server.wgt", "Save what a running recording holds now"]]),
    ("watch", &[["watch server.wgt --keep-last 30s", "Trim a recording that `env` started"]]),
    ("top", &[["top run.wgt", "Watch a recording while it runs"]]),
    ("env", &[["env -o game.wgt --format plain", "For a container's env file"]]),
    ("counters", &[["counters", "List the counters of every device"]]),
    ("doctor", &[["doctor --self-test", "Also record a known program through each API"]]),
    ("completions", &[["completions bash", "For ~/.local/share/bash-completion/completions"]]),
];

/// Gives `command` and its subcommands their examples.
pub fn add(command: Command) -> Command {
    let with = |command: Command, name: &str| {
        let Some((_, uses)) = EXAMPLES.iter().find(|(own, _)| *own == name) else { return command };
        let style = *command.get_styles().get_header();
        let width = uses.iter().map(|[arguments, _]| arguments.len()).max().unwrap_or(0);
        let mut text = format!("{style}Examples:{style:#}");
        for [arguments, purpose] in *uses {
            let _ = write!(text, "\n  warpglass {arguments:width$}  # {purpose}");
        }
        command.after_help(text)
    };
    with(command, "").mut_subcommands(|own| {
        let name = own.get_name().to_owned();
        with(own, &name)
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn every_example_is_a_command_line_that_is_taken() {
        for [arguments, _] in EXAMPLES.iter().flat_map(|(_, uses)| *uses) {
            let words = ["warpglass"].into_iter().chain(arguments.split(' '));
            let parsed = crate::Cli::try_parse_from(words.map(|word| word.trim_matches('\'')));
            assert_eq!(parsed.err().map(|error| error.to_string()), None, "{arguments}");
        }
    }
}
