//! The page, in Chromium and in Firefox.

use support::traces;
use warpglass_tests as support;

mod contents;
mod evidence;
mod handling;

use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use support::{run, source, tools, warpglass};

fn export(traces: &[&Path]) -> PathBuf {
    export_with(traces, &[], &traces[0].with_file_name("page.html"))
}

fn export_with(traces: &[&Path], options: &[&str], page: &Path) -> PathBuf {
    run(warpglass().arg("export").args(options).arg("-o").arg(page).args(traces)).assert_success();
    page.to_owned()
}

fn report(trace: &Path) -> Value {
    let report = run(warpglass().args(["report", "--format", "json"]).arg(trace));
    serde_json::from_str(&report.assert_success().stdout).unwrap()
}

/// For each browser, what one of `scenarios.mjs` saw in each page. No page may log, throw or request.
fn browse<const N: usize>(scenario: &str, pages: [PathBuf; N]) -> [[Value; N]; 2] {
    ["chromium", "firefox"].map(|browser| {
        let mut node = Command::new("node");
        node.arg(source("tests/page/browser.mjs")).arg(tools()).args([browser, scenario]);
        let output = run(node.args(&pages));
        let seen: Vec<Value> = serde_json::from_str(&output.assert_success().stdout).unwrap();
        seen.iter().for_each(|seen| assert_eq!(seen["problems"], json!([]), "in {browser}"));
        seen.try_into().unwrap()
    })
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
