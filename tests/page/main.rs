//! The page, in Chromium and in Firefox.

use support::traces;
use warpglass_tests as support;

mod browser;
mod code;
mod contents;
mod evidence;
mod handling;

use browser::browse;
use serde_json::Value;
use std::path::{Path, PathBuf};
use support::{run, warpglass};

fn export(traces: &[&Path]) -> PathBuf {
    export_with(traces, &[], &traces[0].with_file_name("page.html"))
}

fn export_with(traces: &[&Path], options: &[&str], page: &Path) -> PathBuf {
    run(warpglass().arg("export").args(options).arg("-o").arg(page).args(traces)).assert_success();
    page.to_owned()
}

/// One block of the data in a page.
fn data(page: &Path, id: &str) -> Value {
    let page = std::fs::read_to_string(page).unwrap();
    let (_, rest) = page.split_once(&format!("id={id}-data>")).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn report(trace: &Path) -> Value {
    let report = run(warpglass().args(["report", "--format", "json"]).arg(trace));
    serde_json::from_str(&report.assert_success().stdout).unwrap()
}

/// Asserts that a text, or one in a list, holds `expected`.
#[track_caller]
fn assert_shows(seen: &Value, expected: &str) {
    let texts = seen.as_array().map_or(std::slice::from_ref(seen), Vec::as_slice);
    assert!(
        texts.iter().any(|text| text.as_str().unwrap().contains(expected)),
        "no {expected:?} in {seen}"
    );
}

#[test]
fn view_gives_the_browser_a_private_page_and_names_it_when_there_is_none() {
    use std::os::unix::fs::PermissionsExt;
    let game = traces::game();
    let view = |browser: &str| {
        let mut view = warpglass();
        run(view
            .arg("view")
            .arg(&*game)
            .env("TMPDIR", game.parent().unwrap())
            .env("BROWSER", browser))
    };
    let opened = game.with_file_name("opened");
    std::fs::create_dir(&opened).unwrap();
    let output = view(&format!("no-such-browser:cp -t {} %s", opened.display()));
    let page = Path::new(output.assert_success().stdout.trim_end());
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o077, 0);
    let (copy, expected) =
        (opened.join(page.file_name().unwrap()), std::fs::read(export(&[&game])).unwrap());
    support::wait_until("the browser has the page", || {
        std::fs::read(&copy).is_ok_and(|read| read == expected)
    });
    view("no-such-browser").assert_success().assert_says("open the page yourself");
}
