//! A small CSV file that is kept by hand in a project. It is read as a source's file is, and has no settings.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema};

use crate::bytes::SharedFile;
use crate::error::Unreadable;
use crate::format::File;
use crate::judge;
use crate::parsed::Reject;
use crate::render::sql_cast;
use crate::rules::Rules;
use crate::survey::Survey;

#[derive(Debug, Default)]
pub struct HandKept {
    /// For each of the schema's columns, a text that Spark's cast turns into the value: the one written, if that does.
    pub rows: Vec<Vec<Option<String>>>,
    pub rejects: Vec<Reject>,
}

/// Reads a CSV file that must have exactly the schema's columns, in any order. None of them may be nested.
pub fn kept_by_hand(text: &str, schema: &Schema) -> Result<HandKept, Unreadable> {
    let rules = Arc::new(Rules::kept_by_hand(schema)?);
    let file = File { bytes: SharedFile::of_bytes(text.into()), name: "csv".into(), piece_rows: usize::MAX };
    let (chunks, survey) = (file.chunks(&rules)?, Survey::of(file, Arc::clone(&rules)));
    let mut table = HandKept::default();
    for chunk in chunks {
        let untyped = chunk?.columns(&rules)?;
        if let Some(other) = untyped.columns.iter().find(|column| column.heading.declared.is_none()) {
            return Err(Unreadable::UndeclaredColumn(other.heading.name.clone()));
        }
        let mut written = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let position = untyped.columns.iter().position(|column| column.heading.declared == Some(index));
            let position = position.ok_or_else(|| Unreadable::MissingColumn(field.name().clone()))?;
            written.push((position, untyped.columns[position].values.array().as_string::<i32>().clone()));
        }
        let numbers = untyped.rows.clone();
        let parsed = judge::judge(untyped, &rules, &survey, None)?;
        for records in &parsed.records {
            let accepted = records.column(written.len()).as_primitive::<Int64Type>().values();
            let indexes: Vec<usize> = accepted.iter().filter_map(|row| numbers.binary_search(row).ok()).collect();
            let mut rows = vec![Vec::new(); indexes.len()];
            for (position, written) in &written {
                let texts = castable(records.column(*position), indexes.iter().map(|index| written.value(*index)))?;
                rows.iter_mut().zip(texts).for_each(|(row, text)| row.push(text));
            }
            table.rows.extend(rows);
        }
        table.rejects.extend(parsed.rejects);
    }
    Ok(table)
}

fn castable<'a>(values: &ArrayRef, written: impl Iterator<Item = &'a str>) -> Result<Vec<Option<String>>, Unreadable> {
    let spelled = medal_sql::cast(values, &DataType::Utf8)?;
    let text = |(index, (written, spelled)): (usize, (&str, Option<&str>))| {
        let spelled = spelled?;
        let is_same = written == spelled
            || sql_cast(written, values.data_type()).is_some_and(|cast| *cast == *values.slice(index, 1));
        Some(if is_same { written } else { spelled }.to_owned())
    };
    Ok(written.zip(spelled.as_string::<i32>()).enumerate().map(text).collect())
}
