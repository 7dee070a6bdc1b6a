//! What CSV files and sheets share: a header among the first rows, then a column for each of its names.

use std::collections::HashSet;

use datafusion::arrow::array::Array;

use crate::read::Unreadable;
use crate::read::columns::{CellsBuilder, Column, Values};
use crate::read::limits;
use crate::read::rules::{Heading, Rules, unspaced};

/// How much a row looks like the header: the number of declared names that it holds.
pub fn likeness(cells: &[impl AsRef<str>], known: &HashSet<String>) -> usize {
    let names = cells.iter().take(limits::COLUMNS + 1).map(|cell| unspaced(cell.as_ref()));
    names.filter(|name| known.contains(name)).collect::<HashSet<_>>().len()
}

pub fn not_found(rules: &Rules) -> Unreadable {
    Unreadable::NoHeader(itertools::join(rules.declared.iter().take(5).map(|column| &column.name), ", "))
}

/// A column with no name is kept only if it holds a value, and is named by its place as Spark names it.
pub fn columns(headings: &[Option<Heading>], cells: Vec<CellsBuilder>) -> Result<Vec<Column>, Unreadable> {
    let mut columns = Vec::new();
    for (place, (heading, cells)) in headings.iter().zip(cells).enumerate() {
        let (Some(mut heading), cells) = (heading.clone(), cells.finish()) else { continue };
        if heading.name.is_empty() {
            if cells.text.null_count() == cells.text.len() {
                continue;
            }
            heading.name = format!("_c{place}");
            if headings.iter().flatten().any(|other| other.name.eq_ignore_ascii_case(&heading.name)) {
                return Err(Unreadable::RepeatedColumn(heading.name));
            }
        }
        columns.push(Column::new(heading, Values::Text(cells)));
    }
    Ok(columns)
}
