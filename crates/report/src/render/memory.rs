//! Who holds the memory: a line for the short form, and a table for the long one.

use super::answer::listed;
use super::grid::{Column, Page, Tone};
use std::io::{self, Write};
use warpglass_analysis::Summary;
use warpglass_analysis::memory::MemoryOwner;
use warpglass_analysis::text::{bytes, counted};
use warpglass_trace::Heap;

/// The most owners that the line names, and that the table lists.
const NAMED: usize = 2;
const ROWS: usize = 10;

/// Such as `1.20 GiB allocated at the peak: 1.00 GiB by decal (scene.py:14)`.
pub fn peak(summary: &Summary) -> Option<String> {
    let peak = summary.peak_memory_bytes?;
    let memory = summary.memory.iter().filter(|memory| memory.peak_bytes == Some(peak));
    let tells = |owner: &&MemoryOwner| {
        owner.heap == Heap::Device
            && owner.at_peak_bytes > peak / 10
            && (owner.name.is_some() || owner.at.is_some())
    };
    let largest = memory.flat_map(|memory| &memory.owners).filter(tells).take(NAMED);
    let owners = listed(largest.map(|it| format!("{} by {}", bytes(it.at_peak_bytes), it.label())));
    Some(format!(
        "{} allocated at the peak{}",
        bytes(peak),
        owners.map(|it| format!(": {it}")).unwrap_or_default()
    ))
}

pub fn write_owners(
    page: &mut Page<impl Write>,
    summary: &Summary,
    top: Option<usize>,
) -> io::Result<()> {
    let Some(memory) = summary.memory.as_ref().filter(|it| !it.owners.is_empty()) else {
        return Ok(());
    };
    let owners = &memory.owners[..memory.owners.len().min(top.unwrap_or(ROWS))];
    let size = |heading: &str, expendable, size: fn(&MemoryOwner) -> Option<u64>| {
        Column::figures(heading, expendable, owners.iter().map(|owner| size(owner).map(bytes)))
    };
    let has_host = owners.iter().any(|owner| owner.heap != Heap::Device);
    let growth = format!("more a {}", summary.steps.as_ref().map_or("step", |it| it.source.noun()));
    let columns = [
        Column::words("heap", 1, owners.iter().map(|it| has_host.then(|| it.heap.to_string()))),
        size("at the peak", 0, |owner| Some(owner.at_peak_bytes)),
        size("at the failure", 2, |owner| owner.at_failure_bytes),
        size("at exit", 3, |owner| Some(owner.at_exit_bytes)),
        size(&growth, 1, |owner| owner.per_step_bytes),
    ];
    page.blank()?;
    let names = Vec::from_iter(owners.iter().map(MemoryOwner::label));
    page.grid("memory owner", &names, columns.into_iter().flatten().collect())?;
    match (memory.owners.len() - owners.len()) as u64 + memory.omitted_owners {
        0 => Ok(()),
        rest => page.paragraph("", Tone::Faint, &format!("and {}", counted(rest, "smaller owner"))),
    }
}
