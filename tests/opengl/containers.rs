//! The real Flatpak, and a stand-in for Steam's container. Both run the real bubblewrap.

use crate::Driver::{Llvmpipe, Zink};
use crate::support::{self, Record, Recording, run};
use crate::{Driver, SCENARIOS, source};
use std::process::Command;
use std::sync::LazyLock;

/// An application that is the program of the scenarios, on a runtime for which the host's /usr stands in.
const INSTALL: &str = r#"set -e
    mkdir -p runtime/usr runtime/files app/files/bin app/export "$XDG_RUNTIME_DIR"
    cp "$0" app/files/bin/game; touch runtime/usr/empty
    printf '[Runtime]\nname=org.test.Platform\n' > runtime/metadata
    printf '[Application]\nname=org.test.Game\ncommand=game\nruntime=org.test.Platform/%s/master\n' \
        "$(flatpak --default-arch)" > app/metadata
    printf '[Environment]\nLD_PRELOAD=libm.so.6\n' >> app/metadata
    flatpak build-export --runtime repository runtime; flatpak build-export repository app
    flatpak --user remote-add --no-gpg-verify local repository
    flatpak --user install --noninteractive local org.test.Game"#;

/// Records with warpglass installed in /usr/local/bin, which no container shows.
fn from_the_system(record: Record) -> Recording {
    let mut bwrap = Command::new("bwrap");
    bwrap
        .args(["--dev-bind", "/", "/", "--ro-bind"])
        .arg(support::binary().parent().unwrap())
        .arg("/usr/local/bin");
    bwrap.args(["sh", "-c", r#"shift; exec /usr/local/bin/warpglass "$@""#, "sh"]);
    let output = run(&mut record.through(bwrap));
    output.assert_success();
    record.finish(output)
}

/// The same frames through OpenGL, and through Vulkan by way of zink.
fn assert_both_apis(record: impl Fn(Driver) -> Record) {
    let recording = record(Llvmpipe).run();
    assert_eq!((recording.report().calls("draw"), recording.events_of("frame").len()), (60, 10));
    let recording = from_the_system(record(Zink).options(["--api", "vulkan"]));
    // zink does not turn each draw into one of Vulkan's.
    static OUTSIDE: LazyLock<u64> = LazyLock::new(|| {
        Zink.scenario("frames").options(["--api", "vulkan"]).run().report().calls("draw")
    });
    assert!(
        *OUTSIDE > 0 && recording.report().calls("draw") == *OUTSIDE,
        "{}",
        recording.output.stderr
    );
    assert!(!recording.output.stderr.contains("Not sharing"), "{}", recording.output.stderr);
    assert_eq!(from_the_system(record(Llvmpipe)).report().calls("draw"), 60);
}

#[test]
fn a_game_in_steams_container_is_recorded() {
    let cache = tempfile::tempdir().unwrap();
    assert_both_apis(|driver| {
        let record = driver.record(source("pressure-vessel")).arg(&*SCENARIOS).arg("frames");
        record.env("XDG_CACHE_HOME", cache.path())
    });
}

#[test]
fn a_flatpak_application_is_recorded_and_keeps_its_own_preloads() {
    let home = tempfile::tempdir().unwrap();
    let at_home = |record: Record| {
        let folders = [
            ("HOME", ""),
            ("FLATPAK_USER_DIR", "flatpak"),
            ("XDG_RUNTIME_DIR", "run"),
            ("XDG_CACHE_HOME", "cache"),
        ];
        folders
            .into_iter()
            .fold(record, |record, (name, folder)| record.env(name, home.path().join(folder)))
    };
    let install = at_home(Record::new("sh").args(["-c", INSTALL]).arg(&*SCENARIOS));
    run(&mut install.unprofiled()).assert_success();
    let flatpak =
        |driver: Driver| at_home(driver.record("flatpak").args(["run", "--usr-path=/usr"]));
    assert_both_apis(|driver| flatpak(driver).args(["org.test.Game", "frames"]));

    let script = ["--command=sh", "org.test.Game", "-c", "echo $LD_PRELOAD $XDG_CONFIG_DIRS"];
    let seen = flatpak(Llvmpipe).args(script).env("LD_PRELOAD", "libdl.so.2").run().output.stdout;
    assert!(
        seen.starts_with("libm.so.6:/") && seen.ends_with(":/app/etc/xdg:/etc/xdg\n"),
        "{seen}"
    );
    assert!(!seen.contains("libdl"), "{seen}");
}

#[test]
fn doctor_gives_launch_options_for_steam_that_work_at_every_start() {
    let home = tempfile::Builder::new().prefix("ada's home").tempdir().unwrap();
    // Flatpak leaves an application's data behind when it uninstalls it.
    std::fs::create_dir_all(home.path().join(".var/app/com.valvesoftware.Steam")).unwrap();
    std::fs::write(home.path().join("steam"), "").unwrap();
    let mut doctor = support::warpglass();
    doctor.arg("doctor").env("PATH", format!("{}:/usr/bin", home.path().display()));
    for name in ["HOME", "FLATPAK_USER_DIR", "FLATPAK_SYSTEM_DIR"] {
        doctor.env(name, home.path());
    }
    let said = run(&mut doctor).stdout;
    assert!(said.contains("\nFlatpak: installed") && !said.contains("as a Flatpak"), "{said}");
    let options = said.split('`').find(|part| part.ends_with("%command%")).expect(&said);
    for _ in 0..2 {
        let mut steam = Command::new("sh");
        steam.args(["-c", &options.replace("%command%", "echo started")]);
        assert_eq!(run(&mut steam).assert_success().stdout, "started\n");
    }
    assert!(home.path().join("game.wgt").exists());
}
