//! Making the ranges of XLA, which runs JAX's programs, readable.
//!
//! XLA packs fields into a range's name: `TSL:Thunk:#name=jit(step)/jvp(encoder)/tanh,hlo_op=fusion.3#`.
//! Some of them number each compilation, and would give every range a row of its own.

/// What a range of XLA's stands for.
#[derive(Debug, PartialEq)]
pub struct Range {
    /// The name of its zone.
    pub name: String,
    /// If it runs work and does not compile it: its operator.
    pub operator: Option<Operator>,
}

/// A compiled function, or one instruction of it.
#[derive(Debug, PartialEq)]
pub struct Operator {
    pub name: String,
    /// Its function and its named scopes, joined by dots, if XLA has kept them.
    pub module: Option<String>,
    pub is_backward: bool,
    /// Whether it is a whole function. XLA numbers instructions anew in each.
    pub is_function: bool,
}

/// Gives `None` for any range but XLA's.
#[inline]
pub fn parse(name: &str) -> Option<Range> {
    let (kind, fields) = name.strip_prefix("TSL:")?.strip_suffix('#')?.split_once(":#")?;
    parse_fields(kind, fields)
}

#[inline(never)]
fn parse_fields(kind: &str, fields: &str) -> Option<Range> {
    let field = |key| value(fields, key);
    // A fusion lists the names of its parts, and the first stands for it.
    let path =
        |key| field(key).and_then(|names| names.split(';').next()).filter(|it| !it.is_empty());
    match kind {
        "XlaModule" => {
            // The kernels that XLA tries out while it compiles are modules too, but not the program's.
            let module = field("hlo_module")?;
            let function = module.strip_prefix("jit_").map(|function| format!("jit({function})"));
            let name = function.as_deref().unwrap_or(module).to_owned();
            let operator = operator(&name, path("prefix").or(function.as_deref()));
            Some(Range { name, operator: Some(Operator { is_function: true, ..operator }) })
        }
        "Thunk" => {
            let (instruction, path) = (field("hlo_op")?, path("name"));
            // The zone round it already names the function.
            let scopes = path.and_then(|path| match path.split_once('/') {
                Some((function, scopes)) if function.starts_with("jit(") => Some(scopes),
                _ => Some(path).filter(|path| !path.starts_with("jit(")),
            });
            let name = scopes.unwrap_or(instruction).to_owned();
            Some(Range { name, operator: Some(operator(instruction, path)) })
        }
        _ => {
            let subject = field("name").or(field("module").filter(|_| kind == "XlaCompile"));
            let name = subject.map_or(kind.to_owned(), |subject| format!("{kind} {subject}"));
            Some(Range { name, operator: None })
        }
    }
}

/// The value of one of `a=1,b=2`. It may hold commas, as the name of an `einsum` does.
fn value<'a>(fields: &'a str, key: &str) -> Option<&'a str> {
    let begins_field = |at: &usize| {
        let rest =
            fields[*at..].trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '_');
        rest.starts_with('=')
    };
    let mut starts =
        [0].into_iter().chain(fields.match_indices(',').map(|it| it.0 + 1)).filter(begins_field);
    let rest = starts.find_map(|at| fields[at..].strip_prefix(key)?.strip_prefix('='))?;
    Some(&rest[..starts.next().map_or(rest.len(), |next| rest.len() - (fields.len() - next) - 1)])
}

/// JAX wraps a scope in the transformations that it went through, as in `transpose(jvp(encoder))`.
fn operator(name: &str, path: Option<&str>) -> Operator {
    let (mut scopes, mut is_backward) = (Vec::new(), false);
    for mut scope in path.into_iter().flat_map(|path| path.split('/')) {
        while let Some((transformation, inner)) =
            scope.strip_suffix(')').and_then(|it| it.split_once('('))
        {
            (scope, is_backward) = (inner, is_backward || transformation == "transpose");
        }
        scopes.extend(Some(scope).filter(|scope| !scope.is_empty()));
    }
    let module = (!scopes.is_empty()).then(|| scopes.join("."));
    Operator { name: name.to_owned(), module, is_backward, is_function: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_value_keeps_its_commas_and_other_ranges_keep_their_names() {
        let range =
            parse("TSL:Thunk:#name=jit(f)/vmap()/ab,bc->ac/dot_general,hlo_op=dot.1#").unwrap();
        assert_eq!(range.name, "vmap()/ab,bc->ac/dot_general");
        assert_eq!(range.operator.unwrap().module.unwrap(), "f.ab,bc->ac.dot_general");
        assert_eq!(
            ["TSL:plain", "Thunk:#hlo_op=a#", "TSL:Thunk:#name=a#"].map(parse),
            [None, None, None]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_instruction_is_found_after_any_name(name in "[a-c(),/;é#]{0,20}", op in "[a-c.,é]{1,8}") {
            let range = parse(&format!("TSL:Thunk:#name={name},hlo_op={op},id=7#")).unwrap();
            prop_assert_eq!(range.operator.unwrap().name, op);
        }
    }
}
