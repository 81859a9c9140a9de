//! Real cubins of `fixtures/calls.cu`, whose comments name its lines.

use std::collections::BTreeSet;
use warpglass_cubin::{Cubin, Error, Kernel};
use warpglass_trace::code::{Instruction, InstructionClass as Class, Stall};

const SOURCE: &str = include_str!("fixtures/calls.cu");
const CUBINS: [(&str, &[u8]); 3] = [
    ("sm75", include_bytes!("fixtures/sm_75.cubin")),
    ("sm90", include_bytes!("fixtures/sm_90.cubin")),
    ("sm120", include_bytes!("fixtures/sm_120.cubin")),
];

fn kernel(bytes: &[u8], symbol: &str) -> Result<Kernel, Error> {
    let cubin = Cubin::parse(bytes)?;
    cubin.kernel(cubin.locate(symbol.as_bytes())?.section)
}

fn instructions(kernel: &Kernel) -> Vec<Instruction> {
    kernel.listing().functions.remove(0).blocks.remove(0).instructions
}

fn comment(instruction: &Instruction) -> &'static str {
    let text = SOURCE.lines().nth(instruction.line.unwrap().line as usize - 1).unwrap();
    text.split_once("// ").map_or("", |it| it.1)
}

/// The comments of the lines that are blamed for a stall at any instruction which is meant.
fn blamed(
    kernel: &Kernel,
    stall: Stall,
    is_meant: impl Fn(&Instruction) -> bool,
) -> Vec<&'static str> {
    let all = instructions(kernel);
    let meant = (0..all.len()).filter(|&at| is_meant(&all[at]));
    let others = meant.flat_map(|at| {
        kernel.blamed(16 * at as u64, stall).into_iter().filter(move |&it| it != at)
    });
    Vec::from_iter(BTreeSet::from_iter(others.map(|at| comment(&all[at]))))
}

#[test]
fn inlined_code_of_nvidia_s_headers_gets_the_innermost_line_of_the_user_s() {
    for (stage, bytes) in CUBINS {
        let kernel = kernel(bytes, "calls").unwrap();
        let (code, all) = (kernel.listing(), instructions(&kernel));
        assert_eq!((&*code.stage, code.files.len(), &*code.files[0].path), (stage, 1, "calls.cu"));
        let classes =
            [Class::Load, Class::Subgroup, Class::Atomic, Class::Double, Class::DoubleConversion];
        let lines = classes.map(|class| comment(all.iter().find(|it| it.class == class).unwrap()));
        assert_eq!(lines, ["load", "shuffle", "atomic", "double", "double"], "{stage}");
        let load = all.iter().find(|it| it.class == Class::Load).unwrap();
        assert!(load.text.ends_with("  LDG.32") && load.access.is_some_and(|it| !it.writes));
    }
}

#[test]
fn a_wait_goes_to_the_load_even_round_a_loop_and_the_end_s_to_the_last_store() {
    for (stage, bytes) in CUBINS {
        let [calls, looped] = ["calls", "loop"].map(|name| kernel(bytes, name).unwrap());
        assert_eq!(blamed(&calls, Stall::Memory, |it| it.class == Class::Subgroup), ["load"]);
        assert_eq!(blamed(&calls, Stall::NearResult, |it| it.text.ends_with("FADD")), ["shuffle"]);
        assert_eq!(
            blamed(&looped, Stall::Memory, |it| it.line.is_some() && comment(it) == "use"),
            ["first", "next"],
            "{stage}"
        );
        assert_eq!(blamed(&looped, Stall::Stores, |it| it.text.ends_with("EXIT")), ["store"]);
        let end = instructions(&looped).iter().rposition(|it| it.text.ends_with("EXIT")).unwrap();
        let [at, after] = [end, end + 1].map(|it| looped.blamed(16 * it as u64, Stall::Stores));
        assert_eq!(at, after);
        assert!(looped.blamed(1 << 20, Stall::Memory).is_empty());
    }
}

#[test]
fn a_function_that_was_not_inlined_lies_in_its_kernel() {
    let cubin = Cubin::parse(CUBINS[1].1).unwrap();
    let [inner, outer] =
        ["$calls$_Z5apartf", "calls"].map(|it| cubin.locate(it.as_bytes()).unwrap());
    assert_eq!((inner.section, inner.offset), (outer.section, 0xd0));
    assert!(cubin.is_launchable(outer.section) && !cubin.is_launchable(1));
    assert_eq!(cubin.locate(b"other"), Err(Error::NoSuchFunction));
}

#[test]
fn a_cubin_that_is_cut_short_or_has_any_byte_changed_gives_an_error_or_a_sound_listing() {
    let bytes = CUBINS[0].1;
    assert_eq!(kernel(&bytes[..bytes.len() / 2], "loop").err(), Some(Error::Malformed));
    let mut faults = 0;
    for at in 0..bytes.len() {
        let mut changed = bytes.to_vec();
        changed[at] ^= 0xff;
        let Ok(kernel) = kernel(&changed, "loop") else { continue };
        let code = kernel.listing();
        let mut lines = code.functions[0].blocks[0].instructions.iter().filter_map(|it| it.line);
        assert!(lines.all(|line| (line.file as usize) < code.files.len()));
        faults += usize::from(code.fault.is_some());
    }
    assert!(faults > 0);
}
