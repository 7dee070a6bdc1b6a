//! `MEDAL_TEST_TUNING`, with which a test makes a few rows take the paths of a large table. It is not for users.

use medal_runtime::Options;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Tuning {
    TinyBatches,
    TinyFiles,
    /// No change is small enough to be followed row by row.
    LargeChanges,
    SortMergeJoins,
}

impl Tuning {
    pub fn apply(self, options: &mut Options) {
        match self {
            Self::TinyBatches => options.batch_rows = 3,
            Self::TinyFiles => options.file_rows = 6,
            Self::LargeChanges => options.change_bytes = Some(0),
            Self::SortMergeJoins => options.sort_merge_joins = true,
        }
    }
}
