//! Looking up the names and lines of addresses, in the files of this machine.

use super::libraries::is_library_module;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};
use warpglass_trace::{Module, SourceLine, Symbols, Trace};

/// Names of C++ templates can take many kilobytes.
const MAX_NAME_CHARACTERS: usize = 400;

/// The symbols that `trace` does not hold yet. A file is read only if it is the one that ran.
pub fn missing_symbols(trace: &Trace) -> Vec<Symbols> {
    let mut wanted = BTreeMap::<&Module, (u64, BTreeSet<u64>)>::new();
    for catalog in trace.catalogs() {
        for (module, addresses) in catalog.stacks().addresses() {
            let (started, all) = wanted.entry(module).or_insert((u64::MAX, BTreeSet::new()));
            *started = catalog.process().started_unix_ns.min(*started);
            all.extend(addresses);
        }
    }
    for stored in trace.catalogs().iter().flat_map(|catalog| catalog.symbols()) {
        if let Some((_, addresses)) = wanted.get_mut(&stored.module) {
            stored.addresses.iter().for_each(|(address, _)| _ = addresses.remove(address));
        }
    }
    wanted
        .retain(|module, (started, addresses)| !addresses.is_empty() && is_same(module, *started));
    let found = wanted.into_iter().map(|(module, (_, all))| look_up(module, &Vec::from_iter(all)));
    found.flatten().collect()
}

/// Without a build id, a file must be older than the recording.
fn is_same(module: &Module, started_unix_ns: u64) -> bool {
    let Some(file) = std::fs::metadata(&module.path).ok().filter(|it| it.is_file()) else {
        return false;
    };
    if module.build_id.is_empty() {
        let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(started_unix_ns);
        return file.modified().is_ok_and(|modified| modified <= started);
    }
    let id = blazesym::helper::read_elf_build_id(&module.path).ok().flatten().unwrap_or_default();
    String::from_iter(id.iter().map(|byte| format!("{byte:02x}"))) == module.build_id
}

fn look_up(module: &Module, addresses: &[u64]) -> Option<Symbols> {
    let symbolizer = Symbolizer::new();
    let read = |debug_syms| {
        let source = Source::Elf(Elf { debug_syms, ..Elf::new(&module.path) });
        symbolizer.symbolize(&source, Input::VirtOffset(addresses)).ok()
    };
    // Libraries' lines take long to read and are seldom wanted. Debug information may be damaged, or of
    // another build, where the symbol table is sound.
    let found =
        (!is_library_module(module)).then(|| read(true)).flatten().or_else(|| read(false))?;
    let lines = found.iter().map(|found| found.as_sym().map(lines_of).unwrap_or_default());
    Some(Symbols {
        module: module.clone(),
        addresses: addresses.iter().copied().zip(lines).collect(),
    })
}

/// Innermost first.
fn lines_of(symbol: &Sym<'_>) -> Vec<SourceLine> {
    let line = |name: &str, code: Option<&CodeInfo<'_>>| SourceLine {
        function: without_parameters(name).chars().take(MAX_NAME_CHARACTERS).collect(),
        file: code.map(|code| code.to_path().to_string_lossy().into_owned()).unwrap_or_default(),
        line: code.and_then(|code| code.line).unwrap_or(0),
    };
    let inlined = symbol.inlined.iter().rev().map(|it| line(&it.name, it.code_info.as_ref()));
    inlined.chain([line(&symbol.name, symbol.code_info.as_deref())]).collect()
}

/// The line tells overloads apart, and C++'s types would crowd the name out.
fn without_parameters(name: &str) -> &str {
    let Some(rest) = name.trim_end_matches(" const").strip_suffix(')') else { return name };
    let mut depth = 1;
    let opens = |character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    };
    let before = rest.rfind(opens).map_or(name, |at| &name[..at]);
    if before.is_empty() || before.ends_with("operator") { name } else { before }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_loses_only_its_parameters() {
        for (name, short) in [
            ("gfx::draw(std::function<void (int)>, int) const", "gfx::draw"),
            (
                "(anonymous namespace)::Job::operator()(int)",
                "(anonymous namespace)::Job::operator()",
            ),
            ("operator()", "operator()"),
            ("game::main::{{closure}}", "game::main::{{closure}}"),
        ] {
            assert_eq!(super::without_parameters(name), short);
        }
    }
}
