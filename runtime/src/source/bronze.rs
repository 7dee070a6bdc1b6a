//! Adds new arrivals to bronze and quarantine, or derives both again from every arrival.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use medal_plan::{Layer, Source};

use super::columns::{bronze_schema, needs_rewriting, quarantine_schema};
use super::ingest::{Ingest, Ingested, Typing};
use super::land::{Landed, LocalCopy};
use super::reread::{self, Obstacles, Retype};
use super::{Arrival, remote, width};
use crate::engine::spawn;
use crate::run::{Counts, Run, StepReport};
use crate::table::{Change, DataFile, Difference, Sink, Snapshot, conform};
use crate::upkeep::{Earlier, Eraser};
use crate::{Error, Result};

pub(super) struct Typed {
    pub bronze: Change,
    pub quarantine: Change,
    /// `None` if nothing was read.
    pub report: Option<StepReport>,
}

/// An arrival that is to be typed, with its place among the source's. Only a new one has a copy.
pub(super) struct Unread {
    pub place: usize,
    pub arrival: Arrival,
    pub copy: Option<LocalCopy>,
}

pub(super) async fn update(
    run: &Arc<Run>,
    source: &Arc<Source>,
    arrivals: &mut [Arrival],
    landed: Vec<Landed>,
    why: Option<Retype>,
) -> Result<Typed> {
    let retype = why.is_some();
    let [bronze_table, quarantine_table] = [Layer::Bronze, Layer::Quarantine].map(|layer| source.table(layer));
    let mut copies: HashMap<i64, LocalCopy> = landed.into_iter().collect();
    let typing = Arc::new(Typing::new(run, source, Eraser::of(run, source).await?)?);
    let mut importing = Arc::clone(&typing);
    if let Some(import) = source.import().map(Arc::new) {
        importing = Arc::new(Typing::new(run, &import, Eraser::of(run, &import).await?)?);
    }
    let earlier = Earlier::of(run, source).await?;
    let (mut jobs, mut read) = (Vec::new(), Vec::new());
    for (typing, imported) in [(typing, false), (importing, true)] {
        let own = arrivals.iter().enumerate().filter(|(_, arrival)| arrival.contents.imported == imported);
        let mut unread: Vec<Unread> = own
            .map(|(place, arrival)| Unread { place, arrival: arrival.clone(), copy: copies.remove(&arrival.id) })
            .filter(|unread| retype || unread.copy.is_some())
            .collect();
        for (place, ingested) in remote::take_heavy(run, &typing, &mut unread).await? {
            let arrival = arrivals[place].clone();
            if arrival.run != run.number && why.is_some_and(|why| why.keeps_rows_of(&arrival, &ingested.arrival)) {
                unread.push(Unread { place, arrival, copy: None });
            } else {
                read.push((place, (ingested, Obstacles::default())));
            }
        }
        for Unread { place, arrival, copy } in unread {
            let (run, typing, earlier) = (Arc::clone(run), Arc::clone(&typing), earlier.clone());
            let job = async move {
                match copy {
                    Some(copy) => Ok((read_new(&run, typing, arrival, copy).await?, Obstacles::default())),
                    None => reread::reread(&run, typing, arrival, why.unwrap_or(Retype::SameRules), earlier).await,
                }
            };
            jobs.push(async move { Ok::<_, Error>((place, spawn(job).await?)) });
        }
    }
    read.extend(futures::stream::iter(jobs).buffered(run.lake.engine.threads * 2).try_collect::<Vec<_>>().await?);
    read.sort_by_key(|(place, _)| *place);
    width::limit_columns(source, arrivals, read.iter_mut().map(|(place, read)| (*place, &mut read.0)).collect())
        .await?;

    let mut report =
        StepReport { how: run.why_derived_again(&bronze_table).filter(|_| retype), ..StepReport::new(&bronze_table) };
    let (mut written, mut rejected, mut hindered) = (Vec::new(), Vec::new(), Vec::new());
    let any = retype || !read.is_empty();
    for (place, (ingested, obstacles)) in read {
        tally(&mut report, source, &ingested.arrival);
        arrivals[place] = ingested.arrival;
        written.extend(ingested.bronze);
        rejected.extend(ingested.quarantine);
        hindered.push((place, obstacles));
    }
    let hindered = hindered.into_iter().map(|(place, obstacles)| (&arrivals[place], obstacles));
    reread::warnings(hindered.collect(), why).into_iter().for_each(|warning| report.warn(warning));
    let mut bronze = Snapshot::empty(bronze_schema(source, arrivals)?);
    let mut quarantine = Snapshot::empty(quarantine_schema()?);
    if !retype {
        let (old_bronze, old_quarantine) =
            tokio::try_join!(run.lake.snapshot(&bronze_table), run.lake.snapshot(&quarantine_table))?;
        written.insert(0, old_bronze);
        quarantine.files = old_quarantine.files;
    }
    for part in written {
        let fits = !needs_rewriting(&part.schema, &bronze.schema);
        bronze.files.extend(if fits { part.files } else { rewritten(run, source, &part, &bronze.schema).await? });
    }
    let quarantine_changed = retype || !rejected.is_empty();
    quarantine.files.extend(rejected);

    let mut bronze = Change::new(bronze, any.then_some(Difference::UNKNOWN));
    let mut quarantine = Change::new(quarantine, quarantine_changed.then_some(Difference::UNKNOWN));
    run.compact(&bronze_table, &mut bronze, |_| true).await?;
    run.compact(&quarantine_table, &mut quarantine, |_| true).await?;
    Ok(Typed { bronze, quarantine, report: any.then_some(report) })
}

fn tally(report: &mut StepReport, source: &Source, arrival: &Arrival) {
    report.counts += Counts {
        read: arrival.rows + arrival.rejected,
        rejected: arrival.rejected,
        added: arrival.rows,
        ..Counts::default()
    };
    for (name, count) in &arrival.contents.broken {
        *report.broken_expectations.entry(name.clone()).or_default() += count;
    }
    if let Some(first) = arrival.first_reject(source) {
        report.warnings.push(format!("{}: {} in quarantine. The first is {first}", arrival.path, arrival.rejected));
    }
}

/// Reads a new arrival's copy while that is being stored.
async fn read_new(run: &Run, typing: Arc<Typing>, arrival: Arrival, copy: LocalCopy) -> Result<Ingested> {
    let ingest = Ingest::new(Arc::clone(&typing), arrival.clone());
    if typing.eraser.is_some() {
        // Only reading it tells whether the file may be kept.
        let ingested = ingest.file(&copy.file).await?;
        if let Some(name) = ingested.arrival.raw_file.as_ref().filter(|_| !run.request.aside) {
            run.lake.raw_files().upload(name, &copy.file).await?;
        }
        return Ok(ingested);
    }
    let (raw_files, file) = (run.lake.raw_files(), copy.file.to_path_buf());
    let name = arrival.raw_file.filter(|_| !run.request.aside);
    let keep = spawn(async move {
        if let Some(name) = name {
            raw_files.upload(&name, &file).await?;
        }
        Ok(())
    });
    Ok(tokio::try_join!(ingest.file(&copy.file), keep)?.0)
}

/// For when an undeclared column takes another spelling or a wider type.
async fn rewritten(run: &Run, source: &Source, part: &Snapshot, schema: &SchemaRef) -> Result<Vec<Arc<DataFile>>> {
    let mut sink = Sink::new(&run.lake.engine, &run.folder(&source.table(Layer::Bronze)), schema);
    for file in &part.files {
        for batch in file.read(&part.schema).await? {
            sink.push(conform(&batch, schema)?).await?;
        }
    }
    Ok(sink.finish().await?.files)
}
