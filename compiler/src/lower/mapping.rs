//! `[mapping]`: SQL in the manifest or beside it, or rows kept by hand.

use datafusion::arrow::datatypes::Schema;
use medal_plan::Mapping;

use super::columns::check_value;
use crate::diagnostic::{Code, Diagnostic, SourceFile, quoted};
use crate::files::{ProjectFiles, beside, read_text};
use crate::manifest::{At, MappingSection, SqlPlace};

/// The mapping, and where its SQL is written.
pub fn mapping(
    files: &dyn ProjectFiles,
    at: At,
    section: &MappingSection,
    schema: Option<&Schema>,
    found: &mut Vec<Diagnostic>,
) -> Option<(Mapping, Option<SqlPlace>)> {
    let problem = match (&section.sql, &section.file) {
        (Some(sql), None) => return Some((Mapping::Sql(sql.clone()), Some(at.get("sql").sql()))),
        (None, Some(name)) => match read(files, at.get("file"), name) {
            Ok((file, true)) => return Some((Mapping::Sql(file.inner().clone()), Some(SqlPlace::whole(file)))),
            Ok((file, false)) => return Some((Mapping::Rows(rows(&file, schema?, found)?), None)),
            Err(problem) => problem,
        },
        (Some(_), Some(_)) => {
            at.get("file").key_error(Code::MisplacedKey, "the mapping has both `sql` and `file`").help("keep one")
        }
        (None, None) if at.count() > 0 => return None,
        (None, None) => at.error(Code::MissingKey, "the mapping is empty").help("add `sql = \"…\"` or `file = \"…\"`"),
    };
    found.push(problem);
    None
}

/// The file, and whether it is SQL.
fn read(files: &dyn ProjectFiles, at: At, name: &str) -> Result<(SourceFile, bool), Diagnostic> {
    let is_sql = match name.rsplit('.').next().map(str::to_ascii_lowercase).as_deref() {
        Some("sql") => true,
        Some("csv") => false,
        _ => return Err(at.invalid(format!("`{name}` is neither SQL nor CSV"), "name a `.sql` or `.csv` file")),
    };
    let path = beside(at.file.name(), name).ok_or_else(|| {
        at.invalid(format!("`{name}` is outside the project"), "write a path from this manifest's folder")
    })?;
    let file = read_text(files, &path)
        .map_err(|problem| Diagnostic { help: problem.help, ..at.error(problem.code, problem.message) })?;
    Ok((file, is_sql))
}

fn rows(file: &SourceFile, schema: &Schema, found: &mut Vec<Diagnostic>) -> Option<Vec<Vec<Option<String>>>> {
    const MAX_REPORTED: usize = 10;
    let text = file.inner();
    let on_line = |code, start: u64, message: String| {
        let start = usize::try_from(start).unwrap_or(0);
        let rest = text.get(start..).unwrap_or_default();
        let (start, rest) = (text.len() - rest.trim_start_matches('\n').len(), rest.trim_start_matches('\n'));
        Diagnostic::new(code, file, start..start + rest.find('\n').unwrap_or(rest.len()), message)
    };
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(text.as_bytes());
    let header: Vec<String> = reader.headers().ok()?.iter().map(|name| name.trim().to_lowercase()).collect();
    let place = |name: &String| header.iter().position(|written| *written == name.to_lowercase());
    let places: Option<Vec<usize>> = schema.fields().iter().map(|field| place(field.name())).collect();
    let Some(places) = places.filter(|places| places.len() == header.len()) else {
        let names = quoted(schema.fields().iter().map(|field| field.name()));
        let mismatch = on_line(Code::SchemaMismatch, 0, "the header does not match the schema".to_owned());
        found.push(mismatch.help(format!("the first line must name {names}, with commas between them")));
        return None;
    };
    if text.matches('"').count() % 2 == 1 {
        let unclosed = on_line(Code::InvalidValue, text.rfind('"')? as u64, "a quote is never closed".to_owned());
        found.push(unclosed.help("put the field in quotes, and double each quote inside it"));
        return None;
    }
    let (mut rows, mut problems) = (Vec::new(), Vec::new());
    for record in reader.records().flatten().filter(|record| record.iter().any(|field| !field.is_empty())) {
        let start = record.position().map_or(0, csv::Position::byte);
        if record.len() != header.len() {
            let message = format!("this row has {} fields, and the header has {}", record.len(), header.len());
            problems.push(on_line(Code::InvalidValue, start, message).help("put a field that holds a comma in quotes"));
            continue;
        }
        let row: Vec<_> = places.iter().map(|place| record.get(*place).filter(|field| !field.is_empty())).collect();
        for (value, field) in row.iter().zip(schema.fields()) {
            let checked = match value {
                Some(value) => check_value(value, field.data_type()),
                None if field.is_nullable() => Ok(()),
                None => Err("the field is empty, and the column is `not null`".to_owned()),
            };
            problems.extend(checked.err().map(|why| {
                on_line(Code::InvalidValue, start, format!("`{}`: {why}", field.name()))
                    .help("mend the value, or the column's type in `[schema]`")
            }));
        }
        rows.push(row.into_iter().map(|value| value.map(str::to_owned)).collect());
    }
    found.extend(problems.into_iter().take(MAX_REPORTED));
    Some(rows)
}
