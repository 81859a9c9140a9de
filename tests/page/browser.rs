//! Chromium and Firefox. Starting one takes longer than most tests, so all tests share them.

use crate::support::{source, tools};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

static BROWSERS: [(&str, Mutex<Option<Browser>>); 2] =
    [("chromium", Mutex::new(None)), ("firefox", Mutex::new(None))];

/// `browser.mjs`, which closes its browser when its input ends.
struct Browser(Child);

impl Browser {
    fn start(kind: &str) -> Self {
        let mut node = Command::new("node");
        node.arg(source("tests/page/browser.mjs")).arg(tools()).arg(kind);
        Self(node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("node runs"))
    }

    fn ask(&mut self, request: &Value) -> Vec<Value> {
        let mut answer = String::new();
        writeln!(self.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).expect("the browser answers; its errors are on stderr")
    }
}

/// For each browser, what one of `scenarios.mjs` saw in each page. No page may log, throw or request.
pub fn browse<const N: usize>(scenario: &str, pages: [PathBuf; N]) -> [[Value; N]; 2] {
    let request = json!({ "scenario": scenario, "files": pages[..] });
    BROWSERS.each_ref().map(|(kind, shared)| {
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        // One that fails is not put back.
        let mut browser = shared.take().unwrap_or_else(|| Browser::start(kind));
        let seen = browser.ask(&request);
        *shared = Some(browser);
        seen.iter().for_each(|seen| assert_eq!(seen["problems"], json!([]), "in {kind}"));
        seen.try_into().unwrap()
    })
}
