//! `[history]`: an existing type 2 table to import.

use datafusion::arrow::datatypes::DataType;
use medal_plan::{FilePattern, HISTORY_PREFIX, History, Origin};

use super::origin::{OriginReader, without_secrets};
use super::secret;
use crate::diagnostic::Diagnostic;
use crate::manifest::{At, HistorySection};

pub fn history(
    at: At,
    section: &HistorySection,
    reader: &OriginReader,
    origin: &Origin,
    found: &mut Vec<Diagnostic>,
) -> Option<History> {
    let files = reader.variables.expand(at.get("files"), section.files.as_ref()?, found).replace('\\', "/");
    let example = "name the exported table, as in \"history/customers/*.parquet\"";
    if secret::holds_password(&files) {
        found.push(secret::literal(at.get("files"), "files"));
    } else if matches!(origin, Origin::Files(own) if own.pattern == files) {
        found.push(at.get("files").invalid("these are the source's own files", example));
    } else if let Err(error) = FilePattern::new(&without_secrets(&files), []) {
        found.push(at.get("files").invalid(error.to_string(), example));
    }
    let mut in_bronze = |key: &str, name: &String, fits: fn(&DataType) -> bool, wanted: &str| {
        let Some(declared) = reader.columns.spelling(name) else { return format!("{HISTORY_PREFIX}{}", name.trim()) };
        if reader.columns.data_type(declared).is_some_and(|data_type| !fits(data_type)) {
            found.push(at.get(key).invalid(format!("`{name}` is not a {wanted}"), format!("declare it a {wanted}")));
        }
        declared.clone()
    };
    let is_boolean = |data_type: &DataType| *data_type == DataType::Boolean;
    let history = History {
        valid_from: in_bronze("valid_from", section.valid_from.as_ref()?, DataType::is_temporal, "timestamp"),
        valid_to: in_bronze("valid_to", section.valid_to.as_ref()?, DataType::is_temporal, "timestamp"),
        is_deleted: section.is_deleted.as_ref().map(|name| in_bronze("is_deleted", name, is_boolean, "boolean")),
        files,
    };
    if !itertools::Itertools::all_unique(&mut history.columns().map(|(name, _)| name.to_lowercase())) {
        found.push(at.invalid("one column is named twice", "give each key of `[history]` a column of its own"));
    }
    Some(history)
}
