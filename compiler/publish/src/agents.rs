//! The star in few words: all that a language model needs to write a right query.

use itertools::Itertools;
use medal_plan::{Model, ModelColumn, Plan, Write};
use serde_json::json;

use crate::{meets_every_version, star};

pub fn star_for_agents(plan: &Plan) -> String {
    let preface = "Query these tables in Spark SQL, as with `medal query`. Times are UTC. A column is `not null` unless its \
                   type ends in `?`. `→` is a join. A missing member leads to the dimension's Unknown row, if it has one.";
    let tables = star(plan).map(|model| table(plan, model)).join("\n");
    format!("# The star of {}\n\n{preface}\n\n{tables}", prose(&plan.project))
}

/// On one line, and with nothing that Markdown would act on.
fn prose(text: &str) -> String {
    let escaped = |letter: char| ["\\`*[]<>".contains(letter).then_some('\\'), Some(letter)];
    text.split_whitespace().join(" ").chars().flat_map(escaped).flatten().collect()
}

/// As Spark SQL would take it, in a code span where it needs quotes.
fn identifier(name: &str) -> String {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

fn table(plan: &Plan, model: &Model) -> String {
    let names = |names: &[String]| names.iter().map(|name| identifier(name)).join(", ");
    let mut lines = vec![format!("## {} ({})", model.table, json!(model.kind).as_str().unwrap_or_default())];
    lines.extend(model.about.description.as_deref().map(|text| format!("Grain: {}", prose(text))));
    lines.extend((!model.key.is_empty()).then(|| format!("Key: {}", names(&model.key))));
    lines.extend(match &model.write {
        Write::Type2 { scd_columns } => Some(format!(
            "A key has a version for each change in {}. Sys_IsActive marks today's, Sys_ValidFrom <= t < Sys_ValidTo the \
             one at t, and Sys_VersionKey is unique.",
            names(scd_columns)
        )),
        Write::Snapshot { every, .. } => {
            Some(format!("Taken every {}: do not add up across periods.", json!(every).as_str().unwrap_or_default()))
        }
        _ => None,
    });
    lines.extend(model.columns.iter().map(|declared| column(plan, declared)));
    lines.join("\n") + "\n"
}

fn column(plan: &Plan, column: &ModelColumn) -> String {
    let mut line = format!(
        "- {} {}{}",
        identifier(&column.name),
        prose(&column.data_type),
        if column.nullable { "?" } else { "" }
    );
    if let Some(target) = &column.references {
        line += &format!(" → {}.{}", target.table, identifier(&target.column));
        line += if meets_every_version(plan, target) { " (choose one version)" } else { "" };
    }
    line += if column.pii { " (personal data)" } else { "" };
    line + &column.description.as_deref().map(|text| format!(": {}", prose(text))).unwrap_or_default()
}
