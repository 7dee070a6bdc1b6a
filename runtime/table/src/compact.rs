//! Merges small files once there are several, which keeps a table's file count in step with its rows.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use medal_common::Result;
use medal_store::Folder;

use crate::change::Change;
use crate::engine::Engine;
use crate::file::DataFile;
use crate::snapshot::Snapshot;
use crate::write::Sink;

/// Merges each set of at least `tolerated` small files that are of one `class`. Files that are published already are
/// merged apart from new ones, so that the commit can tell readers which of its files hold no news.
pub async fn compact(
    engine: &Engine,
    change: &mut Change,
    published: &Snapshot,
    folder: &Folder,
    tolerated: usize,
    class: fn(&DataFile) -> bool,
) -> Result<()> {
    let published: HashSet<&str> = published.files.iter().map(|file| file.name.as_str()).collect();
    let is_small = |file: &&Arc<DataFile>| file.rows() < engine.file_rows / 4 && file.bytes < 8 << 20;
    let groups = change
        .after
        .files
        .iter()
        .filter(is_small)
        .cloned()
        .into_group_map_by(|file| (published.contains(file.name.as_str()), class(file)));
    for ((was_published, _), small) in groups.into_iter().filter(|(_, small)| small.len() >= tolerated) {
        let mut sink = Sink::new(engine, folder, &change.after.schema);
        for file in &small {
            for batch in file.read(&change.after.schema).await? {
                sink.push(batch).await?;
            }
        }
        let merged = sink.finish().await?.files;
        let names: HashSet<&str> = small.iter().map(|file| file.name.as_str()).collect();
        change.after.files.retain(|file| !names.contains(file.name.as_str()));
        if was_published {
            change.rearranged.extend(small.iter().chain(&merged).map(|file| file.name.clone()));
        } else {
            change.after.with_files(small).discard().await;
        }
        change.after.files.extend(merged);
    }
    Ok(())
}
