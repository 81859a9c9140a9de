//! What a SPIR-V module says about itself: its source file, entry points and workgroup sizes.
//!
//! Only the declarations before the first function are read. Whatever is malformed is left out.

use crate::instruction::Instructions;
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op};
use rustc_hash::FxHashMap;

const MODE_LOCAL_SIZE: u32 = ExecutionMode::LocalSize as u32;
const MODE_LOCAL_SIZE_ID: u32 = ExecutionMode::LocalSizeId as u32;
const DECORATION_SPEC_ID: u32 = Decoration::SpecId as u32;
const DECORATION_BUILT_IN: u32 = Decoration::BuiltIn as u32;
const BUILT_IN_WORKGROUP_SIZE: u32 = BuiltIn::WorkgroupSize as u32;

const SOURCE_EXTENSIONS: [&str; 14] = [
    "comp", "vert", "frag", "geom", "tesc", "tese", "mesh", "task", "rgen", "glsl", "hlsl",
    "slang", "wgsl", "cl",
];

/// What a module says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reflection {
    /// The [`stable_hash`] of its code.
    pub hash: u64,
    /// The source file's name, without its folders.
    pub source: Option<String>,
    workgroups: Vec<(String, [Size; 3])>,
}

/// A number that specialisation may replace.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Size {
    default: u32,
    spec_id: Option<u32>,
}

/// FNV-1a over words, and a final mix. Pipelines' names hold this hash, so it must never change.
pub fn stable_hash(words: impl IntoIterator<Item = u32>) -> u64 {
    let hash = words.into_iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, word| {
        (hash ^ u64::from(word)).wrapping_mul(0x0100_0000_01b3)
    });
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Reflection {
    /// Reads a module's declarations.
    pub fn parse(code: &[u32]) -> Self {
        let mut found = Declarations::default();
        let instructions = Instructions::of(code).into_iter().flat_map(|(_, walk)| walk);
        for instruction in instructions.take_while(|it| it.op != Some(Op::Function)) {
            instruction.op.inspect(|&op| found.add(op, instruction.operands()));
        }
        let workgroups = found
            .entry_points
            .iter()
            .filter_map(|(id, name)| Some((literal(name), found.workgroup(*id)?)));
        Self {
            hash: stable_hash(code.iter().copied()),
            source: found.source(),
            workgroups: workgroups.collect(),
        }
    }

    /// Code that we cannot read, such as a driver's binary.
    pub fn opaque(bytes: &[u8]) -> Self {
        Self { hash: stable_hash(bytes.iter().map(|&byte| byte.into())), ..Self::default() }
    }

    /// An entry point's workgroup size, given the values of specialisation constants.
    pub fn workgroup(
        &self,
        entry_point: &str,
        specialised: impl Fn(u32) -> Option<u32>,
    ) -> Option<[u32; 3]> {
        let (_, sizes) = self.workgroups.iter().find(|(name, _)| name == entry_point)?;
        Some(sizes.map(|size| size.spec_id.and_then(&specialised).unwrap_or(size.default)))
    }
}

#[derive(Default)]
struct Declarations<'a> {
    strings: Vec<(u32, &'a [u32])>,
    source_file: Option<u32>,
    entry_points: Vec<(u32, &'a [u32])>,
    literal_sizes: FxHashMap<u32, [u32; 3]>,
    id_sizes: FxHashMap<u32, [u32; 3]>,
    built_in: Option<u32>,
    built_in_parts: Option<[u32; 3]>,
    spec_ids: FxHashMap<u32, u32>,
    constants: FxHashMap<u32, u32>,
}

impl<'a> Declarations<'a> {
    fn add(&mut self, opcode: Op, operands: &'a [u32]) {
        match (opcode, operands) {
            (Op::String, [id, text @ ..]) => self.strings.push((*id, text)),
            (Op::Source, [_, _, file, ..]) => self.source_file = self.source_file.or(Some(*file)),
            (Op::EntryPoint, [_, id, name @ ..]) => self.entry_points.push((*id, name)),
            (Op::ExecutionMode, &[id, MODE_LOCAL_SIZE, x, y, z]) => {
                _ = self.literal_sizes.insert(id, [x, y, z])
            }
            (Op::ExecutionModeId, &[id, MODE_LOCAL_SIZE_ID, x, y, z]) => {
                _ = self.id_sizes.insert(id, [x, y, z])
            }
            (Op::Decorate, &[id, DECORATION_SPEC_ID, spec_id]) => {
                _ = self.spec_ids.insert(id, spec_id)
            }
            (Op::Decorate, &[id, DECORATION_BUILT_IN, BUILT_IN_WORKGROUP_SIZE]) => {
                self.built_in = Some(id)
            }
            (Op::Constant | Op::SpecConstant, &[_, id, value]) => {
                _ = self.constants.insert(id, value)
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, &[_, id, x, y, z])
                if self.built_in == Some(id) =>
            {
                self.built_in_parts = Some([x, y, z]);
            }
            _ => {}
        }
    }

    /// The built-in overrides both execution modes.
    fn workgroup(&self, entry_point: u32) -> Option<[Size; 3]> {
        let ids = if self.built_in.is_some() {
            Some(self.built_in_parts?)
        } else {
            self.id_sizes.get(&entry_point).copied()
        };
        let Some(ids) = ids else {
            return Some(
                self.literal_sizes
                    .get(&entry_point)?
                    .map(|default| Size { default, spec_id: None }),
            );
        };
        let [x, y, z] = ids.map(|id| {
            Some(Size {
                default: *self.constants.get(&id)?,
                spec_id: self.spec_ids.get(&id).copied(),
            })
        });
        Some([x?, y?, z?])
    }

    /// The file that `OpSource` names, or else the first string that looks like one.
    fn source(&self) -> Option<String> {
        let declared = self
            .strings
            .iter()
            .find(|(id, _)| Some(*id) == self.source_file)
            .map(|(_, text)| literal(text));
        let looks_like_source = |path: &String| {
            !path.contains('\n')
                && path
                    .rsplit_once('.')
                    .is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
        };
        let path = declared.or_else(|| {
            self.strings.iter().map(|(_, text)| literal(text)).find(looks_like_source)
        })?;
        // What compilers call a source that was not a file.
        let is_placeholder =
            |name: &&str| name.is_empty() || name.starts_with('<') || *name == "stdin";
        path.rsplit(['/', '\\']).next().filter(|name| !is_placeholder(name)).map(str::to_owned)
    }
}

pub(crate) fn literal(words: &[u32]) -> String {
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rspirv::spirv::MAGIC_NUMBER;

    fn words(text: &str) -> Vec<u32> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(text.len() / 4 * 4 + 4, 0);
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    fn module(instructions: &[(Op, Vec<u32>)]) -> Vec<u32> {
        let mut code = vec![MAGIC_NUMBER, 0x10000, 0, 100, 0];
        for (opcode, operands) in instructions {
            code.push((operands.len() as u32 + 1) << 16 | *opcode as u32);
            code.extend(operands);
        }
        code
    }

    fn specialisable() -> Vec<u32> {
        module(&[
            (Op::EntryPoint, [vec![5, 1], words("main")].concat()),
            (Op::ExecutionMode, vec![1, MODE_LOCAL_SIZE, 1, 1, 1]),
            (Op::String, [vec![2], words("C:\\shaders/blur.comp")].concat()),
            (Op::Source, vec![2, 450, 2]),
            (Op::Decorate, vec![3, DECORATION_SPEC_ID, 7]),
            (Op::Decorate, vec![5, DECORATION_BUILT_IN, BUILT_IN_WORKGROUP_SIZE]),
            (Op::SpecConstant, vec![9, 3, 32]),
            (Op::Constant, vec![9, 4, 2]),
            (Op::SpecConstantComposite, vec![8, 5, 3, 4, 4]),
        ])
    }

    #[test]
    fn the_built_in_overrides_the_mode_and_specialisation_overrides_both() {
        let module = Reflection::parse(&specialisable());
        assert_eq!(module.source.as_deref(), Some("blur.comp"));
        assert_eq!(module.workgroup("main", |_| None), Some([32, 2, 2]));
        assert_eq!(module.workgroup("main", |id| (id == 7).then_some(128)), Some([128, 2, 2]));
        assert_eq!(module.workgroup("other", |_| None), None);
    }

    #[test]
    fn a_size_that_is_computed_from_constants_is_unknown() {
        let code = module(&[
            (Op::EntryPoint, [vec![5, 1], words("main")].concat()),
            (Op::ExecutionModeId, vec![1, MODE_LOCAL_SIZE_ID, 3, 4, 4]),
            (Op::Constant, vec![9, 4, 1]),
        ]);
        assert_eq!(Reflection::parse(&code).workgroup("main", |_| None), None);
    }

    #[test]
    fn the_hash_in_names_never_changes() {
        assert_eq!(stable_hash([MAGIC_NUMBER, 1, 2, 3]), 0x5c3d_6167_f4b2_be93);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_module_gets_another_hash_and_no_folder_in_its_name(
            changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u32>(), 0..400u32, (0..9u32, 0..80u32).prop_map(|(len, op)| len << 16 | op)]), 1..5),
            cut in any::<prop::sample::Index>(),
        ) {
            let original = specialisable();
            let mut code = original.clone();
            for (index, word) in changes {
                *index.get_mut(&mut code) = word;
            }
            for code in [&code[..], &code[..cut.index(code.len())]] {
                let module = Reflection::parse(code);
                prop_assert!(code == original || module.hash != Reflection::parse(&original).hash);
                prop_assert!(module.source.is_none_or(|name| !name.contains('/')));
            }
        }
    }
}
