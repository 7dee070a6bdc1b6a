//! The limit on a table's columns. Each file is within it, and yet files that name new columns can pass it together.

use std::collections::HashSet;

use itertools::Itertools;
use medal_common::Result;
use medal_plan::Source;
use medal_read::{MOST_COLUMNS, Unreadable};

use super::ingest::Ingested;
use crate::arrival::{Arrival, Contents};

/// Makes each arrival unreadable that would take bronze past the limit, unless bronze already holds its rows. `read`
/// are those of `arrivals` that were just read, in order and with their indices.
pub(super) async fn limit_columns(
    source: &Source,
    arrivals: &[Arrival],
    mut read: Vec<(usize, &mut Ingested)>,
) -> Result<()> {
    let names = |contents: &Contents| contents.columns.iter().map(|(name, _)| name.to_lowercase()).collect_vec();
    let is_new = |index: usize| arrivals[index].contents.columns.is_empty();
    let mut standing = arrivals.iter().map(|arrival| &arrival.contents).collect_vec();
    for (index, ingested) in read.iter().filter(|(index, _)| !is_new(*index)) {
        standing[*index] = &ingested.arrival.contents;
    }
    let declared = source.columns.iter().map(|column| column.name.to_lowercase());
    let standing = standing.into_iter().dedup_by(|left, right| left.columns == right.columns);
    let mut columns: HashSet<String> = declared.chain(standing.flat_map(names)).collect();
    for (_, ingested) in read.iter_mut().filter(|(index, _)| is_new(*index)) {
        let added = names(&ingested.arrival.contents).into_iter().filter(|name| !columns.contains(name)).collect_vec();
        match added.first() {
            Some(first) if columns.len() + added.len() > MOST_COLUMNS => {
                let fault = Unreadable::WideTable { added: added.len(), first: first.clone() };
                ingested.give_up(fault.to_string()).await?;
            }
            _ => columns.extend(added),
        }
    }
    Ok(())
}
