//! Kernel names that people can read.

use cpp_demangle::{DemangleOptions, Symbol};
use std::collections::BTreeMap;

/// Longer symbols stay as they are: a crafted one could expand without bound.
const MAX_SYMBOL_BYTES: usize = 16 << 10;
const MAX_DEMANGLED_BYTES: usize = 64 << 10;

/// These look like the functor that says what a kernel does, and only carry it.
const CARRIERS: &[&str] = &[
    "AUnaryFunctor",
    "BUnaryFunctor",
    "BinaryFunctor",
    "CUDAGeneratorImpl",
    "ReduceOp",
    "func_wrapper_t",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "gpu_kernel_multiple_outputs_impl",
    "gpu_index_kernel",
    "distribution_nullary_kernel",
    "launch_kernel",
];

/// Names of kernels that run whatever their first template argument is.
const LAUNCHERS: &[&str] = &["Kernel", "Kernel2", "kernel", "device_kernel"];

const ELEMENT_TYPES: &[&str] = &[
    "BFloat16",
    "Half",
    "__half",
    "__nv_bfloat16",
    "half_t",
    "bfloat16_t",
    "Float8_e4m3fn",
    "Float8_e5m2",
    "complex",
    "double",
    "float",
    "long",
];

const PLAIN_TYPES: &[&str] = &["bool", "char", "short", "int", "unsigned", "signed"];

/// The C++ name that a linker symbol stands for, if it is mangled.
pub fn demangle(symbol: &str) -> Option<String> {
    demangle_with(symbol, &DemangleOptions::new())
}

/// The short name of a kernel that need not be told apart from others.
pub fn short_name(symbol: &str) -> String {
    demangle(symbol).map_or_else(|| symbol.to_owned(), |full| shorten(&[&full]).concat())
}

/// What else a user may call the kernel with this symbol: its full C++ name, its short name, and its
/// function's name with and without template arguments and namespaces. None if it is not mangled.
pub fn spellings(symbol: &str) -> Vec<String> {
    let Some(full) = demangle(symbol) else { return Vec::new() };
    let options = DemangleOptions::new().no_params().no_return_type();
    let function = demangle_with(symbol, &options).unwrap_or_else(|| full.clone());
    let qualified = function.split('<').next().unwrap_or_default().to_owned();
    let own = qualified.rsplit("::").next().unwrap_or_default().to_owned();
    vec![shorten(&[&full]).concat(), full, function, qualified, own]
}

/// Whether [`shorten`] may give `short` for this symbol, beside some other kernels. A number at the
/// end is passed over, since only the order of those others gives it.
pub fn can_be_shortened_to(symbol: &str, short: &str) -> bool {
    let numbered = short.rsplit_once(" #").filter(|(_, number)| number.parse::<u32>().is_ok());
    let short = numbered.map_or(short, |(name, _)| name);
    let Some(full) = demangle(symbol) else { return false };
    let mut name = Name::parse(&full);
    let inside = short.split_once('<').and_then(|(_, rest)| Some(rest.rsplit_once('>')?.0));
    name.shown.extend(inside.into_iter().flat_map(|words| words.split(", ")));
    let has = |word: &&str| name.element_type == Some(word) || name.words.contains(word);
    name.shown.iter().all(has) && name.short() == short
}

fn demangle_with(symbol: &str, options: &DemangleOptions) -> Option<String> {
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    if !symbol.starts_with("_Z") || symbol.len() > MAX_SYMBOL_BYTES {
        return None;
    }
    let mut name = Bounded(String::new());
    Symbol::new(symbol).ok()?.structured_demangle(&mut name, options).ok()?;
    Some(name.0)
}

/// A short name for each of `names`, which must all differ. The short ones differ too.
pub fn shorten(names: &[&str]) -> Vec<String> {
    let mut parsed: Vec<_> = names.iter().map(|name| Name::parse(name)).collect();
    let mut groups = partition((0..names.len()).collect(), |index| parsed[index].short());
    while let Some(group) = groups.pop() {
        groups.extend(tell_apart(&mut parsed, group));
    }
    let mut short: Vec<_> = parsed.iter().map(Name::short).collect();
    for group in partition((0..names.len()).collect(), |index| short[index].clone()) {
        for (number, index) in (1..).zip(group) {
            short[index] += &format!(" #{number}");
        }
    }
    short
}

/// The groups of two or more that have one key.
fn partition<K: Ord>(indices: Vec<usize>, key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    indices.into_iter().for_each(|index| groups.entry(key(index)).or_default().push(index));
    groups.into_values().filter(|group| group.len() > 1).collect()
}

/// Adds to each name a word in which the group differs, and gives those that are still alike.
fn tell_apart(names: &mut [Name<'_>], group: Vec<usize>) -> Vec<Vec<usize>> {
    let word_at = |index: usize, place: Option<usize>| match place {
        None => names[index].element_type,
        Some(place) => names[index].words.get(place).copied(),
    };
    let longest = group.iter().map(|&index| names[index].words.len()).max().unwrap_or(0);
    let differs = |&place: &Option<usize>| {
        group.iter().any(|&index| word_at(index, place) != word_at(group[0], place))
    };
    let Some(place) = [None].into_iter().chain((0..longest).map(Some)).find(differs) else {
        return Vec::new();
    };
    let words: Vec<_> = group.iter().map(|&index| word_at(index, place)).collect();
    let alike = partition(group.clone(), |index| word_at(index, place));
    for (index, word) in group.into_iter().zip(words) {
        names[index].shown.extend(word);
    }
    alike
}

/// A function's name, taken apart.
#[derive(Default)]
struct Name<'a> {
    /// Without return type, namespaces, template arguments and parameters.
    base: &'a str,
    /// What is shown between angle brackets.
    shown: Vec<&'a str>,
    /// The template that runs it, if the base is a functor.
    template: Option<&'a str>,
    element_type: Option<&'a str>,
    /// The words after the base without their namespaces, then all words.
    words: Vec<&'a str>,
}

impl<'a> Name<'a> {
    fn parse(full: &'a str) -> Self {
        let Some((start, end)) = find_base(full) else {
            return Self { base: full, ..Self::default() };
        };
        let (base, rest) = (&full[start..end], &full[end..]);
        let arguments = if rest.starts_with('<') { &rest[..closing(rest)] } else { "" };
        let functor = functor_of(base, arguments).filter(|_| full.contains("at::native::"));
        let launched = own_words(arguments)
            .next()
            .filter(|word| LAUNCHERS.contains(&base) && word.contains('_'));
        Self {
            base: functor.or(launched).unwrap_or(base),
            template: functor.map(|_| base.strip_suffix("_kernel").unwrap_or(base)),
            shown: Vec::new(),
            element_type: element_type(rest),
            words: own_words(rest).chain(words(full).map(|(word, _)| word)).collect(),
        }
    }

    fn short(&self) -> String {
        let mut short = self.base.to_owned();
        if !self.shown.is_empty() {
            short += &format!("<{}>", self.shown.join(", "));
        }
        short.extend(self.template.map(|template| format!(" ({template})")));
        short
    }
}

/// The word that says what one of PyTorch's templates does.
fn functor_of<'a>(base: &str, arguments: &'a str) -> Option<&'a str> {
    let mut words = own_words(arguments);
    let functor = words.find(|word| is_functor(word))?;
    // Here the functor only walks the tensors, and applies the argument after it.
    let is_operation = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && !ELEMENT_TYPES.contains(word)
            && !PLAIN_TYPES.contains(word)
    };
    let applies_another = base == "multi_tensor_apply_kernel" && functor.contains("Op");
    words.find(is_operation).filter(|_| applies_another).or(Some(functor))
}

fn is_functor(word: &str) -> bool {
    let has = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
    let is_like_one = has(&["Functor", "functor", "_kernel", "Kernel", "_cuda", "CUDA", "launch_"])
        || ["Op", "Ops", "_op", "_impl"].iter().any(|ending| word.ends_with(ending));
    is_like_one && !CARRIERS.contains(&word)
}

/// The first type in `text` that is not part of a cast, an index or a count.
fn element_type(text: &str) -> Option<&str> {
    let mut previous = "";
    own_words(text).find(|&word| {
        let is_unsigned = std::mem::replace(&mut previous, word) == "unsigned";
        !is_unsigned && (ELEMENT_TYPES.contains(&word) || ["bool", "int"].contains(&word))
    })
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Each word of `text`, and the text after it.
fn words(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        text = &text[text.find(is_word_part)?..];
        let word;
        (word, text) = text.split_at(text.find(|c| !is_word_part(c)).unwrap_or(text.len()));
        Some((word, text))
    })
}

/// The words that are not namespaces.
fn own_words(text: &str) -> impl Iterator<Item = &str> {
    let is_own = |(word, after): &(&str, &str)| {
        !after.starts_with("::") && !["anonymous", "namespace"].contains(word)
    };
    words(text).filter(is_own).map(|(word, _)| word)
}

/// The end of the brackets that `text` starts with.
fn closing(text: &str) -> usize {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth += i32::from(b"<({".contains(&byte)) - i32::from(b">)}".contains(&byte));
        depth == 0
    });
    end.map_or(text.len(), |end| end + 1)
}

/// Where the function's own name lies: the last word outside all brackets before its parameters.
fn find_base(full: &str) -> Option<(usize, usize)> {
    let (mut at, mut last_word) = (0, None);
    while let Some(c) = full[at..].chars().next() {
        let rest = &full[at..];
        if c == '(' && !rest.starts_with("(anonymous namespace)") && !full[..at].ends_with(' ') {
            return last_word.filter(|_| rest.ends_with(')'));
        }
        let len = match c {
            '<' | '(' | '{' => closing(rest),
            '[' if rest.starts_with("[abi:") => rest.find(']').unwrap_or(rest.len()),
            _ if is_word_part(c) => {
                let len = rest.find(|c| !is_word_part(c)).unwrap_or(rest.len());
                last_word = Some((at, at + len));
                len
            }
            _ => c.len_utf8(),
        };
        at += len;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    #[test]
    fn the_kernels_of_a_pytorch_run_show_their_functor_and_what_tells_them_apart() {
        let cases = include_str!("names-cases.txt").lines().filter_map(|line| line.split_once(' '));
        let (symbols, expected): (Vec<_>, Vec<_>) = cases.unzip();
        let full: Vec<_> =
            symbols.iter().map(|&symbol| demangle(symbol).unwrap_or(symbol.into())).collect();
        assert_eq!(shorten(&full.iter().map(String::as_str).collect::<Vec<_>>()), expected);
    }

    #[test]
    fn overloads_and_namespaces_stay_apart() {
        let names = ["a::scan(int*)", "b::scan(int*)", "fill(float*)", "fill(double*)", "fill"];
        assert_eq!(shorten(&names), ["scan<a>", "scan<b>", "fill<float>", "fill<double>", "fill"]);
    }

    #[test]
    fn the_tags_that_numba_adds_are_not_taken_for_the_name() {
        assert_eq!(
            shorten(&["__main__::gather[abi:v1][abi:cw51cXTL](Array<float, 1>)"]),
            ["gather"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn different_names_stay_different_however_malformed(
            names in btree_set("(at::native::|Kernel|fOp|f|é|int|[<>(){}, *]){0,9}", 0..40),
        ) {
            let short = shorten(&names.iter().map(String::as_str).collect::<Vec<_>>());
            prop_assert_eq!(BTreeSet::from_iter(short).len(), names.len());
        }
    }
}
