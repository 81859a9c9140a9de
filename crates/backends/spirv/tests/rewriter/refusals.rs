//! What is refused, and what is passed on unread.

use warpglass_spirv::{Options, Refusal, read, rewrite};

use crate::generated::{BY_MEMBER, Form};
use crate::{assemble, compile, instructions};

fn usual() -> Form {
    Form { push_use: BY_MEMBER, ..Form::default() }
}

fn refusal(words: &[u32], offset: u32) -> Option<Refusal> {
    rewrite(words, "main", Options::new(offset, 1)).err()
}

#[test]
fn the_address_never_overlaps_the_programs_push_constants_or_their_padding() {
    assert_eq!(refusal(&usual().words(), 8), Some(Refusal::NoRoom));
    assert_eq!(refusal(&usual().words(), 20), Some(Refusal::NoRoom));
    assert_eq!(refusal(&usual().words(), 16), None);
    let padded = "#version 450
        struct Padded { vec4 a; float b; };
        layout(push_constant) uniform Push { Padded p; };
        shared float sink;
        void main() { sink = p.b; }";
    let padded = compile(0, &[], padded);
    assert_eq!(refusal(&padded, 24), Some(Refusal::NoRoom));
    assert_eq!(refusal(&padded, 32), None);
}

#[test]
fn each_refusal_names_its_cause() {
    let reason = |words: &[u32]| refusal(words, 64).unwrap().to_string();
    let edited = |from: &str, to: &str| assemble(0, &usual().text().replace(from, to));
    assert_eq!(reason(&[]), "its SPIR-V is malformed");
    assert!(reason(&edited("%main \"main\"", "%main \"main2\"")).contains("no entry point"));
    assert!(reason(&edited("GLCompute", "Vertex")).contains("no entry point"));
    assert!(reason(&edited("Logical", "Physical64")).contains("addressing model"));
    assert!(reason(&edited("%void = ", "%g = OpDecorationGroup\n%void = ")).contains("groups"));
    assert!(reason(&edited(BY_MEMBER, "%c = OpCopyObject %push_Push %push")).contains("a copy"));
    let sized_later = "%array = OpTypeArray %uint %x\n%Push = OpTypeStruct %ivec3 %array";
    assert!(
        reason(&edited("%Push = OpTypeStruct %ivec3 %uint", sized_later)).contains("fixed size")
    );
    for (word, value, cause) in
        [(1, 0x1_0700, "newer"), (3, 0x3f_fffe, "ids"), (3, u32::MAX, "ids")]
    {
        let mut words = usual().words();
        words[word] = value;
        assert!(reason(&words).contains(cause));
    }
}

#[test]
fn opcodes_and_enumerants_from_the_future_pass_through() {
    let future = [3 << 16 | 0xfff0, 1, 2];
    let capability = [2 << 16 | 17, 0x7fff_0000];
    let words = usual().words();
    let mut before = [&words[..5], &capability].concat();
    let theirs = instructions(&words);
    theirs.iter().for_each(|instruction| before.extend([instruction, &future[..]].concat()));
    let after = rewrite(&before, "main", Options::new(16, 1)).unwrap();
    let (unknown, known): (Vec<_>, Vec<_>) =
        instructions(&after).into_iter().partition(|it| *it == future || *it == capability);
    assert_eq!(unknown.len(), theirs.len() + 1);
    assert_eq!(crate::validate(&[&after[..5], &known.concat()].concat()), Ok(()));
}

#[test]
fn a_record_that_nothing_finished_has_no_time() {
    assert_eq!(read(&[!5, 9]), Some((5, 9)));
    assert_eq!([read(&[0, 0]), read(&[!5, 0]), read(&[0, 9]), read(&[])], [None; 4]);
}
