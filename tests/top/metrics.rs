//! `--metrics-file`, read by Prometheus's node exporter.

use crate::support::traces::HOSTILE;
use crate::support::{Record, Running, run, tool, wait_until, warpglass};
use crate::{Recording, once};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// What the exporter serves of the files in `folder`.
fn scrape(folder: &Path) -> String {
    let mut command = Command::new(tool("node-exporter/usr/bin/prometheus-node-exporter"));
    command.args(["--web.listen-address=127.0.0.1:0", "--web.disable-exporter-metrics"]);
    command.args(["--collector.disable-defaults", "--collector.textfile"]);
    let exporter = Running::start(command.arg("--collector.textfile.directory").arg(folder));
    let mut address = None;
    wait_until("the exporter listens", || {
        let log = exporter.stderr();
        let rest = log.split_once("\"Listening on\" address=").map(|(_, rest)| rest);
        address = rest.and_then(|rest| Some(rest.split_once('\n')?.0.to_owned()));
        address.is_some()
    });
    let (mut connection, mut page) = (TcpStream::connect(address.unwrap()).unwrap(), String::new());
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut page).unwrap();
    let log = exporter.stderr();
    assert!(
        page.contains("\nnode_textfile_scrape_error 0\n") && !log.contains("level=error"),
        "{log}"
    );
    page
}

#[test]
fn the_node_exporter_serves_the_figures_of_two_recordings_whatever_their_names() {
    let folder = TempDir::new().unwrap();
    let [mut job, mut game] = ["job.wgt", "game.wgt"].map(|it| Recording::start(folder.path(), it));
    job.train(0, 40, 17);
    HOSTILE.iter().chain(&["a\\\"b\n} 1"]).for_each(|name| game.present(name, 1));
    for name in ["job", "game"] {
        let arguments = [&format!("{name}.wgt"), "--metrics-file", &format!("{name}.prom")];
        assert_eq!(once(folder.path(), &arguments).assert_success().stdout, "");
    }
    let page = scrape(folder.path());
    for line in [
        r#"recording{recording="job"} 1"#,
        r#"commands_total{recording="job"} 80"#,
        r#"kernel_calls_total{api="vulkan",name="forward",recording="job"} 40"#,
        r#"kernel_seconds_total{api="vulkan",name="backward",recording="job"} 0.12"#,
        r#"step_seconds{recording="job",statistic="p50"} 0.022"#,
        r#"bound{by="host",recording="job"} 1"#,
        r#"findings{code="host-gap",recording="job"} 1"#,
        r#"kernel_calls_total{api="vulkan",name="a\\\"b\n} 1",recording="game"} 1"#,
    ] {
        assert!(page.contains(&format!("\nwarpglass_{line}")), "no {line} in {page}");
    }
}

#[test]
fn record_keeps_the_file_while_it_runs_and_leaves_the_totals() {
    let script = r#"grep 'warpglass_recording{' rank-0.prom; exec "$0" "$1""#;
    let program = crate::support::source("tests/opencl/programs/reduce.py");
    let record = Record::new("sh").args(["-c", script]).args([crate::support::python(), program]);
    let recording = record.options(["--metrics-file", "rank-{rank}.prom"]).run();
    assert!(recording.output.stdout.starts_with("warpglass_recording{recording=\"trace\"} 1\n"));
    let page = scrape(recording.folder.path());
    assert!(page.contains("warpglass_recording{recording=\"trace\"} 0\n"), "{page}");
    assert!(page.contains("warpglass_commands_total{recording=\"trace\"} 100\n"), "{page}");
    assert!(!page.contains("busy_ratio"), "{page}");
    assert_eq!(std::fs::read_dir(&recording.folder).unwrap().count(), 2);
}

#[test]
fn a_path_that_is_bad_or_holds_something_else_is_refused_before_the_program_starts() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("notes"), "mine").unwrap();
    for (path, words) in [("notes", "holds no metrics"), ("no/such.prom", "cannot write")] {
        let arguments = ["record", "--metrics-file", path, "--", "echo", "ran"];
        let output = run(warpglass().current_dir(&folder).args(arguments));
        assert_eq!(output.assert_code(2).assert_says(words).stdout, "");
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("notes")).unwrap(), "mine");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}
