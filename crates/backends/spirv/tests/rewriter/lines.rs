//! The rewriter of `--lines`: valid for all control flow, careful with fragments, and safe with damage.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use warpglass_spirv::Refusal::{self, EarlyTests, Unsupported};
use warpglass_spirv::lines::{Clock, DepthTests, Measurable, Stage};
use warpglass_trace::code::{Code, InstructionClass as Class};

use crate::{assemble, compile, compile_stage, instructions, run, seeded, validate};

const TANGLED: &str = r#"#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x_id = 0) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Far { vec4 v[]; };
layout(binding = 0) buffer Data { Far far; uint n; double d; };
layout(binding = 1) uniform sampler2D images[];
shared float sums[4];
float twice(float x) { precise float y = x * 2.0 + 1.0; return y; }
float find(float x) {
    while (true) { for (int i = 0; i < n; i++) if (x > i) return x; x = twice(x); }
}
void main() {
    float x = gl_WorkGroupID.x;
    do { x += find(x); if (x > 9) break; } while (x < n);
    [[unroll]] for (int i = 0; i < 4; i++) sums[i] = subgroupAdd(x);
    for (uint i = 0; i < n; i++) {
        switch (i) { case 1: continue; case 2: x++; default: barrier(); }
        for (;;) { x = sqrt(x); if (x < 2) break; }
    }
    if (n == 3) return;
    d *= 3;
    far.v[n] = x * textureLodOffset(images[nonuniformEXT(int(x))], vec2(x), 0, ivec2(1));
}"#;

fn rewritten(words: &[u32], stage: Stage) -> Result<Vec<u32>, Refusal> {
    let after = Measurable::new(words, "main", stage)?.rewrite(1 << 40, Clock::Subgroup)?;
    validate(&after).unwrap();
    Ok(after)
}

fn listing(words: &[u32]) -> Code {
    Measurable::new(words, "main", Stage::Compute).unwrap().listing()
}

fn optimised(words: &[u32]) -> Vec<u32> {
    let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    run("spirv-opt", &["-O", "-o", "output"], &bytes).unwrap()
}

#[test]
fn tangled_code_stays_valid_and_its_copies_keep_their_decorations() {
    const NO_CONTRACTION: [u32; 2] = [3 << 16 | 71, 42];
    let exact = |words: &[u32]| {
        let all = instructions(words);
        all.iter().filter(|it| it.len() == 3 && [it[0], it[2]] == NO_CONTRACTION).count()
    };
    for (minor, options) in [(3, &[][..]), (4, &["-g"]), (6, &["-g"])] {
        let plain = compile(minor, options, TANGLED);
        for words in [optimised(&plain), plain] {
            let after = rewritten(&words, Stage::Compute).unwrap();
            assert!(exact(&words) > 0);
            assert_eq!(exact(&after), 3 * exact(&words));
        }
    }
}

#[test]
fn only_loops_with_one_way_out_are_clocked_and_instructions_have_their_classes() {
    let code = listing(&compile(3, &["-g"], TANGLED));
    let loops = code.regions.iter().filter(|region| region.is_loop);
    assert_eq!(Vec::from_iter(loops.map(|region| region.line.unwrap().line)), [18, 20, 22]);
    let functions = code.functions.iter().map(|it| (it.name.as_str(), it.is_small));
    assert_eq!(Vec::from_iter(functions), [("%twice", true), ("%find", false), ("%main", false)]);
    let classes = |line| {
        let all = code.functions.iter().flat_map(|it| &it.blocks).flat_map(|it| &it.instructions);
        let own = all.filter(|it| it.line.is_some_and(|it| it.line == line) && it.operations > 0);
        Vec::from_iter(own.map(|it| it.class))
    };
    assert_eq!(classes(25), [Class::Load, Class::Double, Class::Store]);
    assert!([Class::Subgroup, Class::Shared].iter().all(|it| classes(19).contains(it)));
    assert!(classes(26).contains(&Class::Texture) && classes(22).contains(&Class::Special));
}

#[test]
fn source_is_numbered_as_its_compiler_numbered_it() {
    // For SPIR-V 1.0, glslang puts lines of its own before the text.
    let source = "#version 450\r\n// second\r\n#line 40\r\nshared uint x;\r\nvoid main() { x++; }";
    let code = listing(&compile(0, &["-g"], source));
    let text = |number| code.files[0].lines.iter().find(|it| it.0 == number).map(|it| &it.1[..]);
    assert_eq!((text(2), text(41)), (Some("// second"), Some("void main() { x++; }")));
    let all = code.functions[0].blocks.iter().flat_map(|block| &block.instructions);
    assert!(all.filter(|it| it.operations > 0).all(|it| it.line.unwrap().line == 41));
}

/// A module in the form that DXC gives it: an entry point without lines calls the user's, and the
/// text has been through the preprocessor.
const WRAPPED: &str = r##"OpCapability Shader
OpExtension "SPV_KHR_non_semantic_info"
%set = OpExtInstImport "NonSemantic.Shader.DebugInfo.100"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %setup "main"
OpExecutionMode %setup LocalSize 1 1 1
%path = OpString "C:\\game\\sum.hlsl"
%text = OpString "#line 1 \"C:\\\\game\\\\sum.hlsl\"
groupshared uint sum;
[numthreads(1, 1, 1)] void main() {
    InterlockedAdd(sum, 2);
}"
%setup_name = OpString "__dxc_setup"
%main_name = OpString "main"
%void = OpTypeVoid
%uint = OpTypeInt 32 0
%zero = OpConstant %uint 0
%two = OpConstant %uint 2
%three = OpConstant %uint 3
%pointer = OpTypePointer Workgroup %uint
%sum = OpVariable %pointer Workgroup
%signature = OpTypeFunction %void
%source = OpExtInst %void %set DebugSource %path %text
%unit = OpExtInst %void %set DebugCompilationUnit %two %two %source %two
%type = OpExtInst %void %set DebugTypeFunction %three %void
%outer = OpExtInst %void %set DebugFunction %setup_name %type %source %two %two %unit %setup_name %three %two
%inner = OpExtInst %void %set DebugFunction %main_name %type %source %two %two %unit %main_name %three %two
%setup = OpFunction %void None %signature
%1 = OpLabel
%2 = OpExtInst %void %set DebugScope %outer
%3 = OpFunctionCall %void %main
OpReturn
OpFunctionEnd
%main = OpFunction %void None %signature
%4 = OpLabel
%5 = OpExtInst %void %set DebugScope %inner
%6 = OpExtInst %void %set DebugLine %source %three %three %two %two
%7 = OpAtomicIAdd %uint %sum %two %zero %two
OpReturn
OpFunctionEnd"##;

#[test]
fn a_short_entry_point_keeps_its_lines_inside_dxc_s_wrapper() {
    let plain = assemble(3, WRAPPED);
    // DXC inlines with this same optimiser.
    for words in [optimised(&plain), plain] {
        rewritten(&words, Stage::Compute).unwrap();
        let code = listing(&words);
        assert!(code.functions.iter().all(|function| !function.is_small));
        let all = code.functions.iter().flat_map(|it| &it.blocks).flat_map(|it| &it.instructions);
        let add = all.into_iter().find(|it| it.class == Class::Atomic).unwrap();
        let line = add.line.unwrap();
        assert_eq!((line.line, add.inlined_at), (3, None));
        assert_eq!(code.names[line.function.unwrap() as usize], "main");
        assert_eq!(code.files[0].lines[2], (3, "    InterlockedAdd(sum, 2);".to_owned()));
    }
}

#[test]
fn early_tests_are_declared_only_where_they_change_nothing() {
    use DepthTests::{Absent, MayRunEarly, MayRunLate};
    const EARLY: &str = "layout(early_fragment_tests) in;";
    const DEMOTES: &str = "#extension GL_EXT_demote_to_helper_invocation : require";
    const BALLOTS: &str = "#extension GL_KHR_shader_subgroup_basic : require";
    let bounded = "layout(depth_greater) out float gl_FragDepth;";
    let stored = "layout(binding = 0) buffer B { float b; };";
    let attached = "layout(binding = 0, input_attachment_index = 0) uniform subpassInput a;";
    for (head, body, tests, expected) in [
        ("", "", MayRunEarly, Ok(1)),
        ("", "if (gl_HelperInvocation) o = gl_FragCoord;", MayRunEarly, Ok(1)),
        ("", "", Absent, Ok(0)),
        ("", "", MayRunLate("why"), Err(EarlyTests("why"))),
        ("", "discard;", Absent, Ok(0)),
        ("", "discard;", MayRunEarly, Err(EarlyTests("it discards fragments"))),
        (DEMOTES, "demote;", Absent, Ok(0)),
        (DEMOTES, "demote;", MayRunEarly, Err(EarlyTests("it discards fragments"))),
        (EARLY, "discard;", MayRunLate("why"), Ok(1)),
        ("", "gl_FragDepth = 0.5;", MayRunEarly, Ok(0)),
        (bounded, "gl_FragDepth = 0.5;", MayRunEarly, Err(EarlyTests("it writes depth"))),
        (stored, "b = 1;", MayRunEarly, Ok(0)),
        ("", "gl_SampleMask[0] = 1;", MayRunEarly, Err(EarlyTests("it uses the sample mask"))),
        (attached, "o = subpassLoad(a);", MayRunEarly, Err(EarlyTests("it reads an attachment"))),
        (
            BALLOTS,
            "if (subgroupElect()) o.x = 0;",
            Absent,
            Err(Unsupported("subgroup operations in a fragment shader")),
        ),
    ] {
        let glsl = format!(
            "#version 450\n{head}\nlayout(location = 0) out vec4 o;\nvoid main() {{ o = vec4(1); {body} }}"
        );
        let after = rewritten(&compile_stage("frag", 3, &[], &glsl), Stage::Fragment(tests));
        let is_early = |it: &&&[u32]| matches!(it, [0x3_0010, _, 9]);
        let declared = after.map(|words| instructions(&words).iter().filter(is_early).count());
        assert_eq!(declared, expected, "{glsl}");
    }
}

#[test]
fn code_that_is_cut_short_or_too_new_is_refused_by_name() {
    let mut words = compile(3, &[], "#version 450\nvoid main() {}");
    let refusal = |words: &[u32]| Measurable::new(words, "main", Stage::Compute).err();
    assert!((0..words.len()).all(|length| refusal(&words[..length]).is_some()));
    assert_eq!(refusal(&words[..words.len() - 1]), Some(Refusal::Malformed));
    words.insert(words.len() - 2, 1 << 16 | 0xfff0);
    assert_eq!(
        refusal(&words),
        Some(Unsupported("an instruction that this release does not know"))
    );
}

static SEEDS: LazyLock<[Vec<u32>; 2]> = LazyLock::new(|| {
    let small =
        "#version 450\nshared uint x;\nvoid f() { x++; }\nvoid main() { while (x < 9) f(); }";
    [compile(3, &["-g"], TANGLED), optimised(&compile(5, &["-gVS"], small))]
});

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_damaged_module_gives_a_refusal_or_whole_instructions(
        seed in any::<Index>(),
        changes in prop::collection::vec((any::<Index>(), crate::fuzz::word()), 1..4),
    ) {
        let mut words = seed.get(&*SEEDS).clone();
        for (at, value) in changes {
            *at.get_mut(&mut words) = value;
        }
        if let Ok(shader) = Measurable::new(&words, "main", Stage::Compute) {
            prop_assert!(!shader.listing().functions.is_empty());
            if let Ok(after) = shader.rewrite(8, Clock::Device) {
                prop_assert_eq!(&instructions(&after).concat(), &after[5..]);
            }
        }
    }
}
