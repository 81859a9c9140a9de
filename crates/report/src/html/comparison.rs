//! The page for a comparison.

use super::document::{modules, write_data, write_head, write_script};
use super::label;
use super::size_limit::SizeLimit;
use crate::diff::View;
use serde_json::{Map, json};
use std::io::{self, Write};
use warpglass_analysis::Filter;
use warpglass_analysis::diff::{Change, Diff, Status};
use warpglass_analysis::text::{fitted, printable};

const SCRIPTS: &[&str] = modules!["dom", "format", "address", "frame", "table", "comparison"];

/// Writes the `top` largest changes as one page. `sides` name the traces from before and after.
pub fn comparison(
    diff: &Diff,
    sides: [&str; 2],
    filter: &Filter,
    top: usize,
    mut out: impl Write,
) -> io::Result<()> {
    let view = View::of(diff, top);
    let overall = diff.step.iter().count() + diff.other_steps.len() + 1;
    let describe = |row: &&Change| {
        let cells = view.fields.iter().filter_map(|field| {
            let text = (field.cell)(row)?;
            Some((field.heading.to_owned(), json!([(field.value)(row), label(&text)])))
        });
        json!({
            "name": label(&row.short_name),
            "fullName": fitted(&row.name, 2000),
            "effectNs": row.effect_ns,
            "direction": match row.status {
                Status::Grew | Status::Appeared => "worse",
                Status::Shrank | Status::Vanished => "better",
                Status::Same | Status::Untimed => "level",
            },
            "cells": Map::from_iter(cells),
        })
    };
    let rows = SizeLimit::megabytes(15).take(view.rows[overall..].iter().map(describe));
    let sentences = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| fitted(text, 2000)));
    let columns = view.fields.iter().map(|field| (field.heading, !field.is_text));
    let data = json!({
        "headline": printable(&view.headline),
        "verdict": diff.verdict,
        "sides": sides.map(label),
        "filter": super::filter::options(filter),
        "scope": view.scope,
        "objections": sentences(&view.objections),
        "remarks": sentences(&view.remarks),
        "columns": Vec::from_iter(columns),
        "overall": Vec::from_iter(view.rows[..overall].iter().map(describe)),
        "omitted": view.rows.len() - overall - rows.len(),
        "rows": rows,
        "rest": view.rest,
    });
    write_head(&mut out, &format!("{} → {}", label(sides[0]), label(sides[1])))?;
    write_data(&mut out, "comparison", &data)?;
    write_script(&mut out, SCRIPTS)
}
