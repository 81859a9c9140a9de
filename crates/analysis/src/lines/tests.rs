//! Shares of code whose true figures are known.

use super::*;
use proptest::prelude::*;
use warpglass_trace::Attributes;
use warpglass_trace::code::InstructionClass as Class;
use warpglass_trace::code::{Block, Function, Instruction, Region, SourceFile, SourceLine};

fn at(line: u32, class: Class, callee: Option<u32>) -> Instruction {
    let (line, operations) =
        (Some(SourceLine { line, ..Default::default() }), callee.is_none().into());
    Instruction { class, operations, line, callee, ..Default::default() }
}

/// `main` calls a large function once, and a small one in a loop. Each block has its own region.
fn code() -> Code {
    let block = |index, instructions| Block { counter: index, region: index, instructions };
    let function = |is_small, blocks| Function { is_small, blocks, ..Default::default() };
    let region = |is_clocked| Region { is_clocked, ..Default::default() };
    let outside = vec![at(10, Class::Load, None), at(11, Class::Other, Some(1))];
    let inside = vec![at(12, Class::Arithmetic, None), at(13, Class::Other, Some(0))];
    Code {
        files: vec![SourceFile::default()],
        functions: vec![
            function(true, vec![block(0, vec![at(1, Class::Special, None)])]),
            function(false, vec![block(1, vec![at(5, Class::Double, None); 3])]),
            function(false, vec![block(2, outside), block(3, inside)]),
        ],
        regions: [false, false, true, true].map(region).into(),
        ..Default::default()
    }
}

/// One subgroup of 8, of which half run the loop 10 times.
fn totals(cycles: &[u64]) -> CodeTotals {
    let counts = vec![[40, 10], [8, 1], [8, 1], [40, 10]];
    CodeTotals { counts, cycles: cycles.into(), ..Default::default() }
}

fn profile(code: Code, totals: &CodeTotals) -> Result<Profile, &'static str> {
    let attributes = Attributes::from(
        [("Spilled VGPRs", "3"), ("Spilled SGPRs", "0"), ("VGPRs", "256")]
            .map(|(name, value)| (format!("compiler-{name}"), value.to_owned())),
    );
    profile::of([(&Arc::new(code), totals)].into_iter(), &attributes)
}

fn shares(profile: &Profile, whole: f64) -> Vec<(u32, f64)> {
    profile.lines.iter().map(|it| (it.at.line.unwrap(), (whole * it.share).round())).collect()
}

#[test]
fn a_region_s_time_goes_to_its_lines_and_to_the_large_functions_that_it_calls() {
    let profile = profile(code(), &totals(&[0, 0, 120, 880])).unwrap();
    assert_eq!(shares(&profile, 1000.0), [(13, 704.0), (12, 176.0), (5, 90.0), (10, 30.0)]);
    let source = profile.shaders[0].source();
    let helper = source[0].lines[0].figures.unwrap();
    assert_eq!((helper.share, (1000.0 * helper.share_in_callers).round()), (0.0, 704.0));
    assert_eq!((helper.runs, helper.active), (Some(5.0), Some(0.5)));

    let causes = profile.causes.iter().map(|it| (it.code, it.at.as_ref().and_then(|at| at.line)));
    let expected = [("divergence", Some(13)), ("double-precision", Some(5)), ("spills", None)];
    assert_eq!(Vec::from_iter(causes), expected);
    assert!(profile.causes[2].text.ends_with("(Spilled VGPRs: 3)."));
}

#[test]
fn without_clocks_the_shares_are_those_of_the_instructions() {
    let profile = profile(code(), &totals(&[])).unwrap();
    assert_eq!(shares(&profile, 82.0), [(13, 40.0), (5, 24.0), (12, 10.0), (10, 8.0)]);
    assert!(profile.basis == Basis::Instructions && profile.regions.is_empty());
}

#[test]
fn samples_give_shares_and_reasons_unless_they_name_no_instruction() {
    use warpglass_trace::code::Stall;
    let of = |samples: &[_]| {
        let totals = CodeTotals { samples: samples.into(), ..Default::default() };
        sampled::of([(&Arc::new(code()), &totals)].into_iter())
    };
    let profile =
        of(&[(4, Stall::Memory, 60), (4, Stall::Issued, 10), (1, Stall::BusyUnit, 30)]).unwrap();
    assert_eq!(shares(&profile, 100.0), [(10, 70.0), (5, 30.0)]);
    let reasons = Vec::from_iter(profile.lines.iter().filter_map(|it| it.reason.as_deref()));
    assert_eq!(reasons, ["waits for global memory", "waits for double precision"]);
    assert_eq!(of(&[(8, Stall::Memory, 1)]).unwrap_err(), profile::DAMAGED);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damaged_code_is_refused_or_gives_shares_of_at_most_the_whole(
        numbers in prop::array::uniform4(0..5u32),
        function in 0..3usize,
        counts in prop::collection::vec(prop::array::uniform2(prop_oneof![0..3u64, any::<u64>()]), 3..6),
        cycles in prop::collection::vec(prop_oneof![0..3u64, any::<u64>()], 4),
    ) {
        let mut code = code();
        let block = &mut code.functions[function].blocks[0];
        [block.counter, block.region] = [numbers[0], numbers[1]];
        block.instructions[0].callee = numbers[2].checked_sub(3);
        block.instructions[0].inlined_at = Some(SourceLine { file: numbers[3] / 4, line: 2, function: Some(9) });
        if let Ok(profile) = profile(code, &CodeTotals { counts, cycles, ..Default::default() }) {
            let sum: f64 = profile.lines.iter().map(|line| line.share).sum();
            prop_assert!((0.0..1.000_001).contains(&sum));
            prop_assert_eq!(profile.shaders[0].disassembly().len(), 3);
            prop_assert_eq!(profile.shaders[0].source().len(), 1);
        }
    }
}

#[test]
fn a_loop_that_ran_only_where_it_was_clocked_has_a_share_and_no_count() {
    let counts = vec![[0, 0], [8, 1], [8, 1], [0, 0]];
    let profile = profile(code(), &CodeTotals { counts, ..totals(&[0, 0, 120, 880]) }).unwrap();
    let top = &profile.lines[0];
    assert_eq!((top.at.line, top.runs, profile.mix.len()), (Some(13), None, 0));
}
