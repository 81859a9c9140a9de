//! All that is done with a trace, and what must hold whatever its bytes are.

use std::fs;
use std::path::{Path, PathBuf};
use warpglass_trace::*;

/// The path of an empty folder.
pub fn fresh_folder() -> PathBuf {
    let folder = std::env::temp_dir().join(format!("warpglass-fuzz-{}", std::process::id()));
    let _ = (fs::remove_file(&folder), fs::remove_dir_all(&folder));
    fs::create_dir(&folder).unwrap();
    folder
}

/// How many events it ever held, if it opens, and whether all of it could be read.
fn count(path: &Path) -> Option<(u64, bool)> {
    let trace = Trace::open(path).ok()?;
    let mut events = trace.trimmed().map_or(0, |totals| totals.trimmed_events);
    let damage = trace.visit(Window::ALL, |catalog, event| {
        events = events.saturating_add(1);
        assert!(event.time().is_none_or(|time| time.start <= time.end), "{event:?}");
        if let Event::Span(span) = event {
            catalog.name_of(span);
        }
        Ok::<(), ReadError>(())
    });
    trace.whole_run().ok()?;
    Some((events, damage.ok()?.is_empty() && trace.damage().is_empty()))
}

/// Reads and follows a folder. Neither trimming nor packing may change its count of events.
pub fn read(folder: &Path, trims: bool) {
    let _ = Follower::new(folder).poll(|_, _| {});
    let Some((events, is_whole)) = count(folder) else { return };
    if trims && let Ok(mut trimmer) = Trimmer::new(folder, Keep::Bytes(0)) {
        let _ = (trimmer.trim(), trimmer.trim());
    } else if !trims && pack(folder).is_err() {
        return;
    }
    let after = count(folder);
    assert!(!is_whole || after.map(|(events, _)| events) == Some(events), "{events}, {after:?}");
}
