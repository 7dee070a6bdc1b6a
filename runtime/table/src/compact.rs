//! Merges small files once there are several, which keeps a table's file count in step with its rows.

use std::sync::Arc;

use itertools::Itertools;
use medal_common::Result;
use medal_store::Folder;

use crate::arrange::Standing;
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
    let standing = Standing::of(published);
    let is_small = |file: &&Arc<DataFile>| file.rows() < engine.file_rows / 4 && file.bytes < 8 << 20;
    let in_group = |file: &Arc<DataFile>| Some(((standing.was_published(file)?, class(file)), Arc::clone(file)));
    let groups = change.after.files.iter().filter(is_small).filter_map(in_group).into_group_map();
    for ((was_published, _), small) in groups.into_iter().filter(|(_, small)| small.len() >= tolerated) {
        let mut sink = Sink::new(engine, folder, &change.after.schema);
        for file in &small {
            for batch in file.read(&change.after.schema).await? {
                sink.push(batch).await?;
            }
        }
        change.rearrange(small, sink.finish().await?.files, was_published).await;
    }
    Ok(())
}
