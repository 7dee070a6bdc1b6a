//! `[[test]]`: checks a unit test's rows against the columns of the mapping and its inputs.

use std::collections::{BTreeMap, HashSet};

use medal_plan::{Layer, TableName, UnitTest};

use crate::catalog::{Catalog, Table};
use crate::diagnostic::{Code, Diagnostic};
use crate::lower::{ModelDraft, check_value, time_of};
use crate::manifest::{At, TestRow};

/// The model must have its inputs.
pub fn tests(draft: &ModelDraft, catalog: &Catalog, found: &mut Vec<Diagnostic>) -> Vec<UnitTest> {
    let (model, mut names, mut tests) = (&draft.model, HashSet::new(), Vec::new());
    for (index, section) in draft.manifest.test.iter().enumerate() {
        let at = draft.document.root().get("test").item(index);
        let (Some(name), Some(expected), Some(own)) = (&section.name, &section.expect, catalog.get(&model.table))
        else {
            continue;
        };
        if !names.insert(name) {
            found.push(
                at.get("name").error(Code::DuplicateName, format!("two tests are named `{name}`")).help("rename one"),
            );
        }
        let mut given = BTreeMap::new();
        for (layer, tables) in [(Layer::Silver, &section.given.silver), (Layer::Gold, &section.given.gold)] {
            for (name, written) in tables {
                let (at, table) = (at.get("given").get(layer.as_str()).get(name), TableName::new(layer, name));
                match catalog.get(&table).filter(|_| model.inputs.iter().any(|input| input.table == table)) {
                    Some(input) => {
                        let rows = rows(at, written, input, input.schema.fields().len(), found);
                        given.entry(input.name.clone()).or_insert_with(Vec::new).extend(rows);
                    }
                    None => found.push(
                        at.key_error(Code::UnknownTable, format!("the mapping does not read {table}"))
                            .help("remove these rows")
                            .suggest(&table.to_string(), model.inputs.iter().map(|input| input.table.to_string())),
                    ),
                }
            }
        }
        tests.push(UnitTest {
            name: name.clone(),
            table: model.table.clone(),
            at: section.at.as_ref().and_then(|time| time_of(at.get("at"), &time.0.text, found)),
            given,
            expected: rows(at.get("expect"), expected, own, model.columns.len(), found),
        });
    }
    tests
}

/// A row may name the table's first `width` columns.
fn rows(
    at: At,
    written: &[TestRow],
    table: &Table,
    width: usize,
    found: &mut Vec<Diagnostic>,
) -> Vec<BTreeMap<String, Option<String>>> {
    let names = || table.column_names().take(width);
    let mut rows = Vec::new();
    for (index, cells) in written.iter().enumerate() {
        let mut row = BTreeMap::new();
        for (name, cell) in cells {
            let at = at.item(index).get(name);
            let Some(field) = table.column(name).filter(|field| names().any(|known| known == field.name())) else {
                let unknown = at.key_error(Code::UnknownColumn, format!("{} declares no column `{name}`", table.name));
                found.push(unknown.suggest(name, names()));
                continue;
            };
            let text = cell.0.as_ref().map(|value| value.text.clone());
            let checked = match &text {
                Some(text) if field.data_type().is_nested() => serde_json::from_str::<serde_json::Value>(text)
                    .map(drop)
                    .map_err(|error| format!("an array, map or struct is written as JSON text: {error}")),
                Some(text) => check_value(text, field.data_type()),
                None => Ok(()),
            };
            found.extend(
                checked.err().map(|why| at.invalid(why, "write a value of the column's type, or `{}` for null")),
            );
            row.insert(field.name().clone(), text);
        }
        rows.push(row);
    }
    rows
}
