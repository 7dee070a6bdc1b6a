//! The files that a run is to remove once it is committed, and those that an earlier run could not.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use medal_common::Warning;
use medal_plan::{Layer, TableName};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// Written first, since they stand in for the commits that go.
    pub checkpoints: Vec<TableName>,
    /// From each layer's folder.
    pub tables: BTreeMap<Layer, Vec<String>>,
    /// From `Files`.
    pub raw: Vec<String>,
    /// From `_medal`.
    pub control: Vec<String>,
    #[serde(skip)]
    pub bytes: u64,
    /// The oldest version of each table that stays readable.
    #[serde(skip)]
    pub kept_from: BTreeMap<TableName, u64>,
    /// The tables with a retention that cannot be read, which keep every version.
    #[serde(skip)]
    pub kept_whole: Vec<TableName>,
    /// The journal is kept for as long as any table's versions are.
    #[serde(skip)]
    pub(crate) longest_retention: Duration,
}

impl Sweep {
    pub fn of_raw_files(raw: Vec<String>) -> Self {
        Self { raw, ..Self::default() }
    }

    pub fn files(&self) -> usize {
        self.tables.values().map(Vec::len).sum::<usize>() + self.raw.len() + self.control.len()
    }

    pub(crate) fn absorb(&mut self, more: Self) {
        self.checkpoints = self.checkpoints.drain(..).chain(more.checkpoints).unique().collect();
        more.tables.into_iter().for_each(|(layer, files)| self.tables.entry(layer).or_default().extend(files));
        self.raw.extend(more.raw);
        self.control.extend(more.control);
    }

    pub(crate) fn count(&mut self, files: impl IntoIterator<Item = (String, ObjectMeta)>) -> Vec<String> {
        let (names, sizes): (Vec<String>, Vec<u64>) = files.into_iter().map(|(name, file)| (name, file.size)).unzip();
        self.bytes += sizes.iter().sum::<u64>();
        names
    }
}

/// It does not hold up later runs, each of which tries again and warns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Leftover {
    pub(crate) sweep: Sweep,
    pub(crate) dropped: Vec<TableName>,
    /// Why the latest try failed.
    #[serde(skip)]
    pub(crate) cause: String,
}

impl Leftover {
    pub fn warning(&self) -> Warning {
        let count = self.sweep.files() + self.dropped.len();
        let what = format!("old files or dropped tables that an earlier run could not remove are still there: {count}");
        let help = "let medal delete in the lake, and the next run removes them";
        let warning = Warning::new("not-removed", count as u64, what, help);
        if self.cause.is_empty() { warning } else { warning.such_as(&self.cause) }
    }
}
