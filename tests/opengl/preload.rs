//! The preloaded library is in every recorded process, and must change nothing in any.

use crate::Driver::Llvmpipe;
use crate::support::{self, Record};
use crate::{compile, unharmed};
use std::ffi::OsStr;

const LIBRARY: [&str; 2] = ["-shared", "-fPIC"];

/// Runs a program with and without us, and gives its output, which must be the same on both streams.
#[track_caller]
fn unchanged(record: Record) -> String {
    let expected = support::run(&mut record.unprofiled());
    let recorded = record.options(["--quiet"]).run().output;
    expected.assert_success();
    assert_eq!((&recorded.stdout, &recorded.stderr), (&expected.stdout, &expected.stderr));
    recorded.stdout
}

fn script(text: &str, program: impl AsRef<OsStr>) -> Record {
    Llvmpipe.record("sh").args(["-c", text]).arg(program)
}

#[test]
fn the_dynamic_linker_gives_the_same_answers_and_the_agent_stays_out() {
    let plugin = compile("linker", "plugin.so", &[&LIBRARY[..], &["-DPLUGIN"]].concat());
    let program = compile("linker", "linker", &["-rdynamic"]);
    let output = unchanged(Record::new(&program).arg(plugin));
    assert!(output.ends_with("plugin 113\nplugin 223\nagent 0\n"), "{output}");
    assert_eq!(output.matches("missing: ").count(), 9, "{output}");

    // This shell has OpenGL loaded, but does not use it.
    let maps = "grep -c warpglass-agent /proc/$$/maps; grep -c libGL.so /proc/$$/maps";
    let output = unchanged(script(maps, "sh").env("LD_PRELOAD", "libGL.so.1"));
    assert!(output.starts_with("0\n"), "{output}");
}

#[test]
fn a_library_that_starts_before_ours_gets_its_dlerror() {
    let early = compile("linker", "early.so", &[&LIBRARY[..], &["-DEARLY"]].concat());
    let program =
        compile("linker", "linker-early", &["-Wl,--no-as-needed", early.to_str().unwrap()]);
    let output = unchanged(Record::new(program));
    assert!(output.starts_with("libfirst.so: cannot open"), "{output}");
    assert!(output.contains("at the start: libsecond.so: cannot open"), "{output}");
}

#[test]
fn other_preloads_work_before_and_after_ours() {
    let program = compile("linker", "linker-wrapped", &[]);
    for (kind, sign) in [("WRAPPER", "isatty 100\n"), ("DLSYM_HOOK", "by the other hook")] {
        let other = compile(
            "linker",
            &format!("{kind}.so"),
            &[&LIBRARY[..], &[&format!("-D{kind}")]].concat(),
        );
        for list in ["$1:$LD_PRELOAD", "$LD_PRELOAD:$1"] {
            let output =
                unchanged(script(&format!(r#"LD_PRELOAD="{list}" "$0""#), &program).arg(&other));
            assert!(output.contains(sign), "{output}");
        }
    }
    for library in ["libc.so.6", "libdl.so.2"] {
        unchanged(script(r#""$0""#, &program).env("LD_PRELOAD", library));
        let (_, report) = unharmed(Llvmpipe.scenario("unflushed").env("LD_PRELOAD", library));
        assert_eq!(report.calls("draw"), 3);
    }
}

#[test]
fn opengl_is_recorded_however_it_is_reached_and_a_pending_dlerror_is_kept() {
    let plugin = compile("routes", "draws.so", &[&LIBRARY[..], &["-DPLUGIN", "-lGLESv2"]].concat());
    let linked = compile("routes", "routes", &["-lEGL", "-lOpenGL", "-Wl,-z,now"]);
    let local = compile("routes", "routes.so", &[&LIBRARY[..], &["-lEGL", "-lOpenGL"]].concat());
    let through_python = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run(sys.argv[2].encode())";
    for record in [
        Llvmpipe.record(linked),
        Llvmpipe.record(support::python()).args(["-c", through_python]).arg(local),
    ] {
        let (recording, report) = unharmed(record.arg(&plugin));
        let output = &recording.output.stdout;
        assert!(
            output.contains("first call: /no/such/library") && output.contains("no_such_symbol"),
            "{output}"
        );
        assert_eq!(report.calls("draw"), 5);
    }
}

#[test]
fn sanitised_programs_run_even_if_a_script_sets_their_options() {
    let flags: [&[&str]; 2] = [&["-fsanitize=address"], &["-fsanitize=address", "-static-libasan"]];
    for (index, flags) in flags.into_iter().enumerate() {
        let program = compile("linker", &format!("sanitised-{index}"), flags);
        // Where addresses are very random, this release of the sanitiser fails by itself.
        unchanged(script(r#"ASAN_OPTIONS=detect_leaks=0 setarch -R "$0""#, program));
    }
}

#[test]
fn static_musl_go_and_32_bit_programs_print_nothing_new_and_pass_the_library_on() {
    let mut programs = vec![compile("starter", "static", &["-static"])];
    if cfg!(target_arch = "x86_64") {
        let places = ["lib", "usr/lib"]
            .map(|it| support::tool("musl").join(it).join("x86_64-linux-musl/libc.so"));
        let musl = places.iter().find(|it| it.exists()).unwrap().to_str().unwrap();
        let loader = format!("-Wl,--dynamic-linker={musl}");
        programs.push(compile("starter", "musl", &["-DBARE", "-nostdlib", &loader, musl]));
        programs.push(compile(
            "starter",
            "32-bit",
            &["-m32", "-nostdlib", "-fno-pie", "-no-pie", "/lib32/libc.so.6"],
        ));
    }
    for program in programs {
        assert_eq!(unchanged(Record::new(&program)), "started\n");
        let record = script(r#""$0" "$1" doctor --program opengl"#, program).arg(support::binary());
        assert_eq!(record.run().report().calls("dispatch"), 16);
    }
    assert_eq!(unchanged(script("echo 1 | $0", "gron")), "json = 1;\n");
}

#[test]
fn a_strict_script_can_pass_the_list_of_preloads_through_eval() {
    for assignment in [
        r#"LD_PRELOAD=${LD_PRELOAD-}"#,
        r#"LD_PRELOAD=\"${LD_PRELOAD-}\""#,
        "LD_PRELOAD='${LD_PRELOAD-}'",
    ] {
        let text = format!(r#"set -u; eval "export {assignment}"; "$0" doctor --program opengl"#);
        unchanged(script(&text, support::binary()));
        assert_eq!(script(&text, support::binary()).run().report().calls("dispatch"), 16);
    }
}

#[test]
fn a_child_that_cannot_reach_the_library_is_started_without_it() {
    let text = r#"mkdir -p root && cp --parents $(ldd /bin/echo | grep -o '/[^ ]*lib[^ ]*' | grep -v warpglass) /bin/echo root &&
        LD_PRELOAD=$LD_PRELOAD$0 unshare --map-root-user chroot root /bin/echo inside"#;
    for others in ["", " libc.so.6"] {
        assert_eq!(unchanged(script(text, others)), "inside\n");
    }
}

#[test]
fn it_works_from_a_path_that_the_list_of_preloads_would_split() {
    let report = Llvmpipe.scenario("unflushed").run_from_an_awkward_path().report();
    assert_eq!(report.calls("draw"), 3);
}

#[test]
fn nothing_is_preloaded_if_opengl_is_not_recorded() {
    let record = script("echo ${LD_PRELOAD-none}", "sh").options(["--api", "vulkan"]);
    assert_eq!(unchanged(record), "none\n");
}
