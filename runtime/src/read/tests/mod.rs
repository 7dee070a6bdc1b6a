//! Every file here is read at several piece sizes, which must agree.

mod csv;
mod debezium;
mod excel;
mod fuzz;
mod json;
mod parquet;
mod values;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use medal_plan::{About, AsOf, Files, Limits, Load, Origin, Reading, Source, SourceColumn, Versioning};
use serde_json::{Map, Value};

use super::{Input, Parsed, Reject, Unreadable, open, row_text};

/// A source from `name type` pairs, parted by semicolons. A `*` before a name puts it in the key.
pub fn source(columns: &str) -> Source {
    let pairs: Vec<(&str, &str)> = columns.split(';').filter_map(|column| column.trim().split_once(' ')).collect();
    let column = |(name, data_type): &(&str, &str)| SourceColumn {
        name: name.trim_start_matches('*').into(),
        data_type: data_type.trim_end_matches(" not null").into(),
        nullable: !data_type.ends_with(" not null"),
        formats: Vec::new(),
        pii: false,
        description: None,
    };
    let key = pairs.iter().filter_map(|(name, _)| name.strip_prefix('*')).map(String::from).collect();
    Source {
        name: "t".into(),
        about: About::default(),
        origin: Origin::Files(Files { pattern: "*".into(), as_of: AsOf::Run, parts: false }),
        load: Load::Full,
        reading: Reading::default(),
        columns: pairs.iter().map(column).collect(),
        drop: Vec::new(),
        versioning: Versioning { key, ..Versioning::default() },
        expectations: Vec::new(),
        limits: Limits::default(),
        history: None,
        bronze_fingerprint: String::new(),
        silver_fingerprint: String::new(),
    }
}

fn orders() -> Source {
    source("*id int; name string; amount decimal(9,2)")
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// Each record as JSON, without its nulls and with its names sorted, since pieces differ in both.
    pub rows: Vec<String>,
    pub numbers: Vec<i64>,
    pub rejects: Vec<Reject>,
    /// The type of each column, by lower-cased name.
    pub types: BTreeMap<String, String>,
}

impl Outcome {
    fn add(&mut self, parsed: Parsed) {
        for field in parsed.schema.fields() {
            self.types.insert(field.name().to_lowercase(), medal_sql::type_name(field.data_type()));
        }
        for batch in &parsed.records {
            assert_eq!(batch.schema(), parsed.schema);
            let numbers = batch.columns().last().unwrap().as_primitive::<Int64Type>();
            self.numbers.extend(numbers.values());
            for row in 0..batch.num_rows() {
                let text = row_text(batch, row);
                let members = super::format::json_value::members(&text).unwrap();
                let members = members.iter().filter(|(_, value)| *value != "null");
                let sorted: BTreeMap<_, _> = members.map(|(name, value)| (name.to_lowercase(), value)).collect();
                self.rows.push(itertools::join(sorted.iter().map(|(name, value)| format!("{name}={value}")), " "));
            }
        }
        self.rejects.extend(parsed.rejects);
    }

    fn reasons(&self) -> Vec<&str> {
        self.rejects.iter().map(|reject| reject.reason.as_str()).collect()
    }
}

pub fn read_file(source: &Source, name: &str, file: &Path, piece_rows: usize) -> Result<Outcome, Unreadable> {
    let pieces = open(&Input { source, file, name, path_columns: &BTreeMap::new(), piece_rows })?;
    let mut outcome = Outcome::default();
    for piece in pieces {
        outcome.add(piece?.parse()?);
    }
    Ok(outcome)
}

fn try_read(source: &Source, name: &str, bytes: impl AsRef<[u8]>) -> Result<Outcome, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    let read = |rows| read_file(source, name, file.path(), rows).map_err(|error| error.to_string());
    let whole = read(10_000);
    for rows in [1, 3].into_iter().filter(|_| bytes.as_ref().len() < 100_000) {
        // A file may have two faults, and which is met first depends on the cut.
        assert_eq!(read(rows).ok().as_ref(), whole.as_ref().ok(), "{:?}", String::from_utf8_lossy(bytes.as_ref()));
    }
    whole
}

#[track_caller]
fn read(source: &Source, name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    try_read(source, name, bytes).unwrap()
}

#[track_caller]
fn assert_unreadable(source: &Source, name: &str, bytes: impl AsRef<[u8]>, words: &str) {
    let error = try_read(source, name, bytes).unwrap_err();
    assert!(error.contains(words), "{error}");
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(bytes.as_ref(), flate2::Compression::fast()), &mut packed).unwrap();
    packed
}

/// Says, past the test runner's capture, why a test does not run.
pub fn skip(why: &str) {
    writeln!(std::io::stderr(), "skipped {}: {why}", std::thread::current().name().unwrap_or_default()).unwrap();
}

/// A folder of public data, which is kept beside the repository and not in it.
fn shared_data(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name);
    if !folder.is_dir() {
        skip(&format!("there is no ../shared/data/{name}"));
    }
    Some(folder).filter(|folder| folder.is_dir())
}

fn as_row(object: &Map<String, Value>) -> String {
    let present = object.iter().filter(|(_, value)| *value != "");
    let sorted: BTreeMap<_, _> = present.map(|(name, value)| (name.to_lowercase(), value)).collect();
    itertools::join(sorted.iter().map(|(name, value)| format!("{name}={value}")), " ")
}
