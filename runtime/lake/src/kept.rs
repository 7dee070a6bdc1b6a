//! A change set as the journal names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use medal_common::time::Micros;
use medal_store::Folder;
use medal_table::{ChangeSet, DataFile, FileStats, RowFiles};
use serde::{Deserialize, Serialize};

use crate::layout::CHANGE_SETS;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptChange {
    /// The revision of its table that it starts from.
    pub from: String,
    rows: Option<KeptRows>,
    only_columns: Option<BTreeSet<String>>,
    since: Micros,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KeptRows {
    old: Vec<KeptFile>,
    new: Vec<KeptFile>,
    bytes: usize,
}

/// It has no statistics, since every later entry repeats it, and those would be values of the table's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KeptFile {
    name: String,
    bytes: u64,
    rows: usize,
}

impl KeptChange {
    /// The set's files have to be in the table's [`CHANGE_SETS`] folder.
    pub fn new(from: &str, set: ChangeSet) -> Self {
        let files = |files: Vec<Arc<DataFile>>| {
            files
                .iter()
                .map(|file| KeptFile { name: file.name.clone(), bytes: file.bytes, rows: file.rows() })
                .collect()
        };
        let rows = set.rows.map(|rows| KeptRows { old: files(rows.old), new: files(rows.new), bytes: rows.bytes });
        Self { from: from.to_owned(), rows, only_columns: set.only_columns, since: set.since }
    }

    /// `table` is the table's folder.
    pub fn open(&self, table: &Folder) -> ChangeSet {
        let file = |KeptFile { name, bytes, rows }: &KeptFile| {
            let stats = FileStats { num_records: *rows, ..FileStats::default() };
            Arc::new(DataFile::new(table.join(CHANGE_SETS), name.clone(), *bytes, stats))
        };
        let files = |files: &[KeptFile]| files.iter().map(file).collect();
        let rows =
            self.rows.as_ref().map(|rows| RowFiles { old: files(&rows.old), new: files(&rows.new), bytes: rows.bytes });
        ChangeSet { rows, only_columns: self.only_columns.clone(), since: self.since }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = String> {
        let files = self.rows.iter().flat_map(|rows| rows.old.iter().chain(&rows.new));
        files.map(|file| format!("{CHANGE_SETS}/{}", file.name))
    }
}
