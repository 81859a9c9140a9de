//! Reading the shaders' tables, and writing their code and totals to the trace.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpglass_recorder::lines::{CodeWriter, Reading};
use warpglass_runtime::Session;
use warpglass_spirv::lines::{Measurable, Stage, Table};
use warpglass_trace::HostNs;
use warpglass_trace::code::CodeTotals;

/// A pipeline with a rewritten shader.
pub struct Measured {
    pub id: u32,
    pub code: Arc<[u32]>,
    pub entry_point: String,
    pub stage: Stage,
    pub layout: Table,
    pub words: &'static [AtomicU64],
}

struct Known {
    measured: Measured,
    /// Its table when recording began.
    at_start: Vec<u64>,
    written: Option<CodeTotals>,
}

pub struct Totals {
    pipelines: Vec<Known>,
    writer: CodeWriter,
}

impl Totals {
    pub fn new(session: &Session) -> Self {
        Self { pipelines: Vec::new(), writer: CodeWriter::new(session.settings(), HostNs::now()) }
    }

    pub fn collect(&mut self, session: &Session, added: Vec<Measured>, is_urgent: bool) {
        let new = |measured| Known { measured, at_start: Vec::new(), written: None };
        self.pipelines.extend(added.into_iter().map(new));
        let Some(reading) = self.writer.due(session.settings(), HostNs::now(), is_urgent) else {
            return;
        };
        // The host reads the device's memory slowly, and most pipelines of a program never run.
        let has_run =
            |known: &&mut Known| known.measured.words[Table::FIRST_SIGN].load(Relaxed) > 0;
        for Known { measured, at_start, written } in self.pipelines.iter_mut().filter(has_run) {
            let words = Vec::from_iter(measured.words.iter().map(|word| word.load(Relaxed)));
            if reading == Reading::Baseline {
                *at_start = words;
                continue;
            }
            let mut totals = measured.layout.read(at_start, &words);
            let write_code = || {
                let shader = Measurable::new(&measured.code, &measured.entry_point, measured.stage);
                Some(self.writer.write_code(session.stream(), shader.ok()?.listing()))
            };
            let known = written.as_ref().map(|written| written.code);
            let code = (totals.sampled_threads > 0).then(|| known.or_else(write_code));
            let Some(code) = code.flatten() else { continue };
            (totals.id, totals.code) = (measured.id, code);
            if written.as_ref() != Some(&totals) {
                session.stream().code_totals(written.insert(totals).clone());
            }
        }
    }
}
