//! The roofline: each kernel's rate of arithmetic, against its arithmetic for each byte moved.

use super::label;
use crate::{Row, Summary};
use serde_json::{Value, json};
use warpglass_trace::Kind;

/// The counters that place a kernel.
const FLOPS: &str = "flops";
const BYTES: [&str; 2] = ["dram-read-bytes", "dram-write-bytes"];

/// The attributes of a device that give the roof.
const PEAKS: [&str; 2] = ["peak-flops-per-second", "peak-dram-bytes-per-second"];

const MOST_POINTS: usize = 100;

/// The plot, if any kernel has the counters.
pub fn of(summary: &Summary) -> Option<Value> {
    let point = |row: &Row| {
        let flops = *row.counters.get(FLOPS)?;
        let bytes: f64 = BYTES.iter().map(|&name| row.counters.get(name)).sum::<Option<_>>()?;
        // Otherwise the counters may cover calls that the time does not.
        let is_timed = row.timed() == row.calls && row.total_ns > 0;
        (row.kind != Kind::Zone && is_timed && flops > 0.0 && bytes > 0.0).then(|| {
            let rate = flops * 1e9 / row.total_ns as f64;
            json!({ "name": label(&row.short_name), "intensity": flops / bytes, "rate": rate })
        })
    };
    let points: Vec<_> = summary.rows.iter().filter_map(point).take(MOST_POINTS).collect();
    (!points.is_empty()).then(|| json!({ "points": points, "peaks": peaks(summary) }))
}

/// Those that all devices share.
fn peaks(summary: &Summary) -> Option<Vec<f64>> {
    let peak = |&name: &&str| {
        let mut values = summary.devices.iter().map(|device| device.attributes.get(name));
        let first = values.next()??;
        let is_shared = values.all(|value| value == Some(first));
        first.parse().ok().filter(|peak: &f64| is_shared && peak.is_normal() && *peak > 0.0)
    };
    PEAKS.iter().map(peak).collect()
}
