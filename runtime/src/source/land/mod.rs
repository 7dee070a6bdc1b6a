//! Finds the files that are new, and takes a private copy of each, so that what is hashed is what is parsed.

mod mend;
mod notice;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use medal_plan::{AsOf, FilePattern, Files, Load, Origin, Source};
use object_store::ObjectMeta;
use ring::digest::{Context, SHA256};
use tempfile::TempPath;

pub(super) use self::mend::mend;
use self::notice::PassedOver;
pub(super) use self::notice::repeats;
use super::{Arrival, Contents, Verdict};
use crate::lake::REQUESTS_AT_ONCE;
use crate::run::Run;
use crate::store::Folder;
use crate::time::{END, START, whole_seconds};
use crate::{Error, Result, Warning, extract};

/// A new arrival's id, and the local copy of its file.
pub(super) type Landed = (i64, LocalCopy);

pub(super) struct LocalCopy {
    pub file: TempPath,
    pub sha256: String,
    bytes: u64,
}

#[derive(Default)]
struct Found {
    /// From the project, or a URL, as the pattern spells it.
    path: String,
    /// From the pattern's folder.
    name: String,
    /// `None` where only the run dates it.
    time: Option<DateTime<Utc>>,
    columns: BTreeMap<String, String>,
    stamp: Option<String>,
    position: Option<String>,
    imported: bool,
}

/// Adds the new arrivals, unread and held, to `arrivals`.
pub(super) async fn land(
    run: &Run,
    source: &Source,
    arrivals: &mut Vec<Arrival>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Landed>> {
    let mut new = match &source.origin {
        Origin::Files(files) => new_files(run, source, files, arrivals, warnings).await?,
        Origin::Database(database) => pull(run, source, &database.table, arrivals, warnings).await?,
        Origin::Kafka(kafka) => pull(run, source, &kafka.topic, arrivals, warnings).await?,
    };
    new.extend(new_history(run, source, arrivals, warnings).await?);
    new.sort_by(|(left, _), (right, _)| (left.time, &left.path).cmp(&(right.time, &right.path)));
    let mut landed = Vec::new();
    for (id, (found, copy)) in run.new_arrival_ids(new.len()).zip(new) {
        let as_of = found.time.unwrap_or(run.at);
        if !(START + 1..END).contains(&as_of.timestamp_micros()) {
            return Err(Error::ImplausibleTime { path: found.path, time: as_of.naive_utc().to_string() });
        }
        arrivals.push(Arrival {
            id,
            source: source.name.clone(),
            // No two runs choose one name, so none can remove a file that another has written again.
            raw_file: Some(format!("{}/{}-{:.8}{}", source.name, copy.sha256, run.token, extensions(&found.name))),
            path: found.path,
            as_of,
            verdict: Verdict::Held,
            reason: None,
            decided: false,
            rows: 0,
            rejected: 0,
            run: run.number,
            landed_at: run.at,
            bytes: copy.bytes,
            sha256: copy.sha256.clone(),
            stamp: found.stamp,
            position: found.position,
            contents: Contents { path_columns: found.columns, imported: found.imported, ..Contents::default() },
        });
        landed.push((id, copy));
    }
    Ok(landed)
}

async fn pull(
    run: &Run,
    source: &Source,
    origin: &str,
    arrivals: &mut [Arrival],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(Found, LocalCopy)>> {
    let payload = tempfile::NamedTempFile::new_in(run.scratch.path()).map_err(Error::io(run.scratch.path()))?;
    let last = arrivals.iter_mut().rfind(|arrival| arrival.position.is_some());
    let Some(pulled) = extract::pull_and_warn(
        source,
        last.as_ref().and_then(|last| last.position.as_deref()),
        payload.path(),
        warnings,
    )
    .await?
    else {
        return Ok(Vec::new());
    };
    // A position can be large, and only the latest is ever used.
    last.into_iter().for_each(|last| last.position = None);
    let name = format!("{origin}/run-{}.{}", run.number, pulled.extension);
    let copy =
        copy(run.scratch.path(), &run.aside, &payload.path().file_name().unwrap_or_default().to_string_lossy()).await?;
    let time = time_of_pull(run.at, arrivals);
    warnings.extend((time > run.at).then(|| notice::dated_later(&name, time, run.at)));
    Ok(vec![(
        Found { path: name.clone(), name, time: Some(time), position: pulled.position, ..Found::default() },
        copy,
    )])
}

/// A pull shows its source as it is now, so it is a load by itself, and later than all that has landed.
fn time_of_pull(wanted: DateTime<Utc>, earlier: &[Arrival]) -> DateTime<Utc> {
    let earlier = earlier.iter().filter(|arrival| orders_pulls(arrival));
    earlier.map(|arrival| arrival.as_of + TimeDelta::seconds(1)).fold(wanted, DateTime::max)
}

/// Rejecting a pull is the way back from a slip in `--at`.
fn orders_pulls(arrival: &Arrival) -> bool {
    !arrival.contents.imported && arrival.verdict != Verdict::Rejected
}

/// History is imported once: its files are looked for only while none is accepted, or some is held.
async fn new_history(
    run: &Run,
    source: &Source,
    arrivals: &mut [Arrival],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(Found, LocalCopy)>> {
    let verdicts = arrivals.iter().filter(|arrival| arrival.contents.imported).map(|arrival| arrival.verdict);
    let verdicts = verdicts.collect_vec();
    let is_done = verdicts.contains(&Verdict::Accepted) && !verdicts.contains(&Verdict::Held);
    let Some(import @ Source { origin: Origin::Files(files), .. }) = &source.import().filter(|_| !is_done) else {
        return Ok(Vec::new());
    };
    let new = new_files(run, import, files, arrivals, warnings).await?;
    if new.is_empty() && verdicts.is_empty() {
        return Err(Error::NoHistory(files.pattern.clone()));
    }
    // A mended file takes the time of the one that it replaces, which makes it a correction.
    let time_of = |path: &str| {
        let mut own = arrivals.iter().filter(|arrival| arrival.path == path && arrival.verdict != Verdict::Rejected);
        own.next_back().map(|arrival| arrival.as_of)
    };
    let imported = |found: Found| Found { time: time_of(&found.path), imported: true, ..found };
    Ok(new.into_iter().map(|(found, copy)| (imported(found), copy)).collect())
}

async fn new_files(
    run: &Run,
    source: &Source,
    files: &Files,
    arrivals: &mut [Arrival],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(Found, LocalCopy)>> {
    let pattern = FilePattern::new(&files.pattern, source.columns.iter().map(|column| column.name.as_str()))?;
    let folder = run.lake.stores.open(&extract::resolve_secrets(pattern.folder())?)?;
    let last_from: HashMap<String, usize> =
        arrivals.iter().enumerate().map(|(place, arrival)| (arrival.path.clone(), place)).collect();
    let has_landed =
        |found: &Found| last_from.get(&found.path).is_some_and(|last| arrivals[*last].stamp == found.stamp);
    let mut passed_over = PassedOver::default();
    let (due, early): (Vec<Found>, Vec<Found>) = (matching_files(run, files, &pattern, &folder, &mut passed_over)
        .await?)
        .into_iter()
        .partition(|found| found.time.is_none_or(|time| time <= run.at));
    passed_over.waiting.extend(early.into_iter().filter(|found| !has_landed(found)).map(|found| found.path));
    passed_over.look_beside(run, &pattern).await;
    warnings.extend(passed_over.warnings(run, files));
    let (unchanged, touched): (Vec<Found>, Vec<Found>) = due.into_iter().partition(has_landed);

    let (mut new, mut same) = (Vec::new(), Vec::new());
    for (found, copy) in copy_all(run, &folder, touched).await? {
        match last_from.get(&found.path).map(|last| &mut arrivals[*last]).filter(|last| last.sha256 == copy.sha256) {
            Some(last) => {
                last.stamp.clone_from(&found.stamp);
                same.push((found, copy));
            }
            None => new.push((found, copy)),
        }
    }
    let undated: Vec<&Found> = new.iter().map(|(found, _)| found).filter(|found| found.time.is_none()).collect();
    // Undated extracts need no order where each speaks for a scope of its own, as its path shows.
    let scope_of =
        |found: &&Found| source.versioning.scope.iter().map(|column| found.columns.get(column).cloned()).collect_vec();
    if files.parts && !undated.is_empty() {
        new.extend(same);
        new.extend(copy_all(run, &folder, unchanged).await?);
    } else if source.load == Load::Full && !undated.iter().map(scope_of).all_unique() {
        return Err(Error::AmbiguousFiles {
            files: undated.iter().map(|found| &found.path).sorted().take(5).join(", "),
        });
    }
    Ok(new)
}

async fn matching_files(
    run: &Run,
    files: &Files,
    pattern: &FilePattern,
    folder: &Folder,
    passed_over: &mut PassedOver,
) -> Result<Vec<Found>> {
    let lake_folders = ["Files", "Tables", "_medal"].map(|part| run.lake.root.file(part));
    let in_the_lake = |file: &ObjectMeta| {
        lake_folders.iter().any(|own| file.location.prefix_matches(own) && !folder.path.prefix_matches(own))
    };
    let mut found = Vec::new();
    for (name, file) in folder
        .list(pattern.depth())
        .await?
        .into_iter()
        .filter(|(name, file)| !is_working_file(name) && !in_the_lake(file))
    {
        let path = format!("{}{name}", pattern.folder());
        let Some(matched) = pattern.matches(&name)? else {
            passed_over.in_other_case.extend(pattern.misses_by_case(&name).then_some(path));
            continue;
        };
        let modified = (files.as_of == AsOf::Modified).then(|| whole_seconds(file.last_modified));
        let time = matched.time.map(|time| time.and_utc()).or(modified);
        let version = file.e_tag.unwrap_or_else(|| file.last_modified.timestamp_micros().to_string());
        let stamp = Some(format!("{}:{version}", file.size));
        found.push(Found { path, name, time, columns: matched.columns, stamp, ..Found::default() });
    }
    Ok(found)
}

/// What editors, Excel and Spark leave beside a file while they write it.
fn is_working_file(path: &str) -> bool {
    path.split('/')
        .any(|part| part.starts_with('.') || part.starts_with("~$") || ["_SUCCESS", "_temporary"].contains(&part))
}

async fn copy_all(run: &Run, folder: &Folder, files: Vec<Found>) -> Result<Vec<(Found, LocalCopy)>> {
    let copies: Vec<_> = files
        .into_iter()
        .map(|found| async move { copy(run.scratch.path(), folder, &found.name).await.map(|copy| (found, copy)) })
        .collect();
    futures::stream::iter(copies).buffered(REQUESTS_AT_ONCE).try_collect().await
}

pub(super) async fn copy(scratch: &Path, folder: &Folder, name: &str) -> Result<LocalCopy> {
    let mut file = tempfile::NamedTempFile::new_in(scratch).map_err(Error::io(scratch))?;
    let (mut chunks, mut hash, mut bytes) = (folder.stream(name).await?, Context::new(&SHA256), 0);
    while let Some(chunk) = chunks.try_next().await? {
        hash.update(&chunk);
        bytes += chunk.len() as u64;
        file.write_all(&chunk).map_err(Error::io(file.path()))?;
    }
    Ok(LocalCopy { file: file.into_temp_path(), sha256: hex::encode(hash.finish()), bytes })
}

/// The arrival's landing file, if that is still there and unchanged.
pub(super) async fn copy_again(run: &Run, source: &Source, arrival: &Arrival) -> Option<LocalCopy> {
    let (folder, name) = run.lake.landing_place(source, arrival)?;
    copy(run.scratch.path(), &folder, &name).await.ok().filter(|copy| copy.sha256 == arrival.sha256)
}

/// Such as `.csv.gz`, so that other tools can open a raw file.
fn extensions(name: &str) -> String {
    let is_extension =
        |part: &&str| (1..=8).contains(&part.len()) && part.chars().all(|letter| letter.is_ascii_alphanumeric());
    let parts: Vec<&str> = name.rsplit('/').next().unwrap_or(name).split('.').skip(1).collect();
    parts.into_iter().rev().take(2).take_while(is_extension).fold(String::new(), |rest, part| format!(".{part}{rest}"))
}
