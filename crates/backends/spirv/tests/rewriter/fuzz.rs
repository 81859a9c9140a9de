//! Damaged modules are refused or rewritten, never a panic or a hang.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use warpglass_spirv::{Options, rewrite};

use crate::generated::{COPIED, Form, WHOLE};
use crate::{compile, instructions, seeded};

static SEEDS: LazyLock<[Vec<u32>; 3]> = LazyLock::new(|| {
    let form = Form { workgroup_id: Some("%ivec3"), second_entry_point: true, ..Form::default() };
    let nested = "#version 450
        struct Inner { mat3 m; vec2 v[2]; };
        layout(push_constant) uniform Push { Inner inner[2]; layout(row_major) mat2x3 r; };
        shared float sink;
        void main() { sink = inner[gl_WorkGroupID.x].v[1].x; }";
    [
        Form { push_use: WHOLE, minor: 6, ..form.clone() }.words(),
        Form { push_use: COPIED, push_in_helper: true, ..form }.words(),
        compile(3, &[], nested),
    ]
});

pub fn word() -> impl Strategy<Value = u32> {
    let head = (0..6u32, 0..80u32).prop_map(|(length, opcode)| length << 16 | opcode);
    prop_oneof![4 => 0..48u32, 1 => head, 1 => select(&[u32::MAX, 1 << 31][..]), 1 => any::<u32>()]
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn a_damaged_module_gives_a_refusal_or_whole_instructions(
        seed in any::<Index>(),
        changes in prop::collection::vec((any::<Index>(), word()), 1..5),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let mut words = seed.get(&*SEEDS).clone();
        for (at, value) in changes {
            *at.get_mut(&mut words) = value;
        }
        words.truncate(cut.map_or(usize::MAX, |cut| cut.index(words.len())));
        if let Ok(after) = rewrite(&words, "main", Options::new(256, 1)) {
            prop_assert_eq!(&instructions(&after).concat(), &after[5..]);
        }
    }
}
