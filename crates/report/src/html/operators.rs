//! The tables of operators and of modules. Each takes a summary of its own.

use super::{SizeLimit, callers, kernels, label};
use crate::render::figures::with_inputs;
use serde_json::{Value, json};
use warpglass_analysis::{Error, GroupBy, Input, Summary};

/// A table is null if the trace has nothing for it.
pub fn of(input: &Input, by_name: &Summary, size_limit: SizeLimit) -> Result<Value, Error> {
    let table = |by, is_wanted: bool| {
        let summary = is_wanted.then(|| Summary::of(input, by)).transpose()?;
        Ok::<_, Error>(summary.map(|summary| {
            let (rows, half) = (&summary.rows, size_limit.divided(2));
            kernels::table(&summary, rows, rows.len(), half, |row| {
                json!({
                    "name": label(&with_inputs(&row.name, row)),
                    "kind": row.kind,
                    "figures": kernels::figures_of(&summary, row),
                    "related": callers::of_row(row),
                })
            })
        }))
    };
    let [has_operators, has_collectives] = by_name.has_operators;
    Ok(json!({
        "operators": table(GroupBy::Operator, has_operators || has_collectives)?,
        "modules": table(GroupBy::Module, has_operators)?,
    }))
}
