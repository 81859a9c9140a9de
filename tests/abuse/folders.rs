//! Output folders that refuse a trace or vanish, and who may read what is left.

use crate::support::subject::*;
use crate::support::{self, Report, wait_until};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[test]
fn a_read_only_folder_is_refused_before_the_program_starts() {
    let record = subject("write 1");
    // Permissions would not stop root.
    let script = r#"mount -t tmpfs -o ro none "$PWD" && exec "$@""#;
    let launcher = support::shell(&["unshare", "--map-root-user", "--mount", "sh"], script);
    let output = support::run(&mut record.through(launcher));
    output.assert_code(2).assert_says("read-only").assert_says("-o names another place");
    assert_eq!(output.stdout, "");
}

/// Has `remove` take the trace's folder away in mid-run, and gives the executions that were saved.
fn rescued_after(options: &[&str], remove: fn(&Path)) -> Calls {
    let temporary = tempfile::tempdir().unwrap();
    // The sampler of threads opens the streams too, which would end the wait below too early.
    let record = subject("obey").options(["--no-stacks"]).options(options);
    let record = record.env("TMPDIR", temporary.path());
    let mut program = Obedient::start(&mut record.command());
    program.order("run tick 200000 100");
    let descriptors = format!("/proc/{}/fd", program.running.child.id());
    wait_until("record has found the stream, and trimmed it if it is to", || {
        let open = fs::read_dir(&descriptors).unwrap().flatten();
        let open: Vec<_> = open.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
        let mut names = listing(&record.trace()).into_iter();
        names.all(|name| open.iter().any(|path| path.ends_with(&name)))
            && (options.is_empty() || open.iter().any(|path| path.ends_with("trimmed.json")))
    });
    remove(&record.trace());
    wait_until("it is reported", || program.running.stderr().contains("is gone"));
    // This one still finds room in the chunk that the program has mapped.
    program.order("run tick 1 100");
    program.dismiss().assert_success().assert_says("what survived").assert_says("tick");
    let [home] = &listing(temporary.path())[..] else { panic!("{:?}", listing(temporary.path())) };
    let trace = temporary.path().join(home).join("trace.wgt");
    assert_eq!(modes(temporary.path()), [0o700, 0o600]);
    assert!(Report::of(&trace, &[]).other["notes"].to_string().contains("vanished"));
    Calls::of("tick", &trace).unwrap()
}

#[test]
fn what_survives_of_a_folder_that_is_deleted_or_moved_is_saved_elsewhere() {
    let delete = |folder: &Path| fs::remove_dir_all(folder).unwrap();
    let rename = |folder: &Path| fs::rename(folder, folder.with_extension("moved")).unwrap();
    assert_eq!(rescued_after(&[], delete), Calls { kept: 200_001, all: 200_001 });
    assert_eq!(rescued_after(&[], rename).all, 200_001);
    let trimmed = rescued_after(&["--keep-last", "1MB"], delete);
    assert!(trimmed.all == 200_001 && trimmed.kept < 130_000, "{trimmed:?}");
}

fn tree(folder: &Path) -> Vec<PathBuf> {
    let paths = listing(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| [vec![path.clone()], tree(&path)].concat()).collect()
}

fn modes(folder: &Path) -> Vec<u32> {
    let found = tree(folder).into_iter().filter_map(|path| path.metadata().ok());
    found.map(|metadata| metadata.permissions().mode() & 0o777).collect()
}

#[test]
fn traces_snapshots_and_the_cache_are_private_under_any_umask() {
    let record = subject("obey").options(["--keep-last", "1MB", "--snapshot-on", "kernel:1ms"]);
    let cache = record.folder().join("cache");
    let record = record.env("XDG_CACHE_HOME", cache);
    let mut program =
        Obedient::start(&mut record.through(support::shell(&["sh"], r#"umask 0 && exec "$@""#)));
    program.order("run tick 200000 100");
    program.order("run slow 1 2000000");
    let check = |names: &[&str]| {
        let has = |name: &&str| tree(record.folder()).iter().any(|path| path.ends_with(name));
        wait_until("all is there", || names.iter().all(has));
        let modes = modes(record.folder());
        assert!(
            modes.iter().all(|mode| mode & 0o077 == 0),
            "{:?}: {modes:?}",
            tree(record.folder())
        );
    };
    check(&["trimmed.json", "trace-snapshot-1.wgt", "warpglass.json"]);
    program.dismiss().assert_success();
    check(&["trace.wgt"]);
}

#[test]
fn a_trace_holds_no_variable_and_no_argument() {
    // `env` leaves the streams as they were written, where packing would hide the text.
    let record = subject("vulkan 1 0").env("SOME_TOKEN", "hunter2");
    let script = r#"eval "$("$1" env -o raw.wgt)" && shift 5 && "$@""#;
    support::run(&mut record.through(support::shell(&["sh"], script))).assert_success();
    let streams = tree(&record.folder().join("raw.wgt")).into_iter().flat_map(fs::read).flatten();
    let raw = String::from_utf8_lossy(&streams.collect::<Vec<_>>()).into_owned();
    let script = r#"exec "$0" vulkan 1 0"#;
    let recording = (support::Record::new("sh").args(["-c", script]))
        .arg(support::example("abuse-subject"))
        .arg("--password=hunter2")
        .env("SOME_TOKEN", "hunter2")
        .on_lavapipe()
        .run();
    let packed =
        format!("{:?}", warpglass_trace::Trace::open(&recording.trace).unwrap().catalogs());
    for text in [raw, packed] {
        assert!(text.contains("tick"));
        for secret in ["hunter2", "SOME_TOKEN", "PATH", "LP_NUM", "icd.d"] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}
