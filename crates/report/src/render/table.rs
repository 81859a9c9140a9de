//! The summary as a table.

use crate::Summary;
use crate::text::{count, counted, duration, fitted, percent, printable};
use std::io::{self, Write};

/// Where a table is shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Terminal {
    /// Its width.
    pub columns: usize,
    /// Whether it takes colours.
    pub colour: bool,
}

impl Terminal {
    /// A terminal of this width.
    pub fn new(columns: usize, colour: bool) -> Self {
        Self { columns, colour }
    }
}

/// Writes `summary` for people, with the `top` longest rows of each section.
pub fn table(summary: &Summary, top: usize, _: Terminal, mut out: impl Write) -> io::Result<()> {
    for device in &summary.devices {
        writeln!(out, "{} ({})", printable(&device.name), printable(&device.driver))?;
    }
    writeln!(out, "busy {} of {}", duration(summary.busy_ns), duration(summary.wall_ns))?;
    for row in summary.rows.iter().take(top) {
        let (name, share) = (fitted(&row.short_name, 40), percent(row.total_ns, summary.total_ns));
        let (total, calls) = (duration(row.total_ns), count(row.calls));
        writeln!(out, "{name:40} {:8} {share:>6} {total:>8} {calls:>9}", row.kind.as_str())?;
    }
    for missing in &summary.missing {
        writeln!(out, "{} missing: {}", counted(missing.count, "time"), missing.reason)?;
    }
    for loss in &summary.losses {
        writeln!(out, "{} dropped: {}", counted(loss.count, "event"), printable(&loss.reason))?;
    }
    for damage in &summary.damage {
        writeln!(out, "Incomplete: {}", printable(damage))?;
    }
    summary.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(&note.message)))
}
