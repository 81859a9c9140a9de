//! The HTML round a page's data: its head, its one script and its blocks of JSON.

use super::size_limit::Embedded;
use serde::Serialize;
use std::io::{self, Write};
use warpglass_analysis::text::printable;

const STYLE: &str = include_str!("assets/page.css");

/// Forbids every request, and every way of turning a string into markup or code.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
    img-src data:; require-trusted-types-for 'script'; base-uri 'none'; form-action 'none'";

/// The text of ES modules in `assets`. Each must come after those that it imports.
macro_rules! modules {
    ($($name:literal),+ $(,)?) => { &[$(include_str!(concat!("assets/", $name, ".js"))),+] };
}

pub(super) use modules;

/// Writes everything up to the start of the body.
pub fn write_head(out: &mut impl Write, title: &str) -> io::Result<()> {
    let title = printable(title).replace('&', "&amp;").replace('<', "&lt;");
    writeln!(
        out,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <meta name=viewport content='width=device-width, initial-scale=1'>\n\
         <link rel=icon href=data:,>\n<title>{title} · warpglass</title>\n<style>\n{STYLE}</style>\n\
         <body><noscript>This page needs JavaScript.</noscript>"
    )
}

/// Writes `modules` as one script. In a block, a name that two of them declare is an error.
pub fn write_script(out: &mut impl Write, modules: &[&str]) -> io::Result<()> {
    writeln!(out, "<script>\n\"use strict\";\n{{")?;
    let lines = modules.iter().flat_map(|module| module.lines());
    for line in lines.filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
    }
    writeln!(out, "}}\n</script>")
}

pub fn write_data(out: &mut impl Write, id: &str, data: &impl Serialize) -> io::Result<()> {
    write!(out, "<script type=application/json id={id}-data>")?;
    serde_json::to_writer(Embedded(&mut *out), data)?;
    writeln!(out, "</script>")
}
