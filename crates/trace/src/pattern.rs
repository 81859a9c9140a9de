//! Choosing kernels by name, in a report or in a recorded program.

/// A whole name, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    /// Whether all of `name` fits.
    pub fn matches(&self, name: &str) -> bool {
        let Some((first, rest)) = self.0.split_once('*') else {
            return self.0 == name;
        };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
        let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
        inner.is_some_and(|inner| {
            middle
                .split('*')
                .try_fold(inner, |text, part| Some(&text[after(text, part)?..]))
                .is_some()
        })
    }

    /// Whether it fits any [spelling](crate::names::spellings) of the kernel that the driver calls
    /// `symbol`. Demangling is slow, so cache the answer.
    pub fn matches_kernel(&self, symbol: &str) -> bool {
        self.matches(symbol)
            || crate::names::spellings(symbol).iter().any(|it| self.matches(it))
            || crate::names::can_be_shortened_to(symbol, &self.0)
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_by_its_symbol_its_full_name_and_its_shorter_names() {
        let symbol = "_ZN2nn4gemmIfEEvPT_";
        let finds = |text: &str| Pattern::from(text).matches_kernel(symbol);
        let short = crate::names::short_name(symbol);
        let names = [symbol, "void nn::gemm<float>(float*)", "nn::gemm<float>", "nn::gemm", "gemm"];
        assert!(names.into_iter().chain([short.as_str(), "gem*"]).all(finds));
        assert!(!["gem", "nn", "float"].into_iter().any(finds));
        // As a report tells it from its namesakes.
        assert!(finds("gemm<float>") && finds("gemm<float> #2") && !finds("gemm<double>"));
    }
}
