//! One source's step: land what is new, type it into bronze, judge it, and bring silver up to date.
//!
//! A source's three tables and its arrivals change together or not at all.

mod arrival;
mod bronze;
mod columns;
mod ingest;
mod judge;
mod land;
mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use medal_plan::{Layer, Load, Source, TableName, system};

pub use arrival::{Arrival, Contents, Verdict};
pub(crate) use columns::{data_schema, with_system_columns};
pub(crate) use judge::FIRST_IS;
pub(crate) use remote::TypeJob;

use crate::Result;
use crate::lake::Cursor;
use crate::run::{Counts, Run, StagedTable, StepReport};
use crate::silver::{Derivation, Outcome, holds_open_versions};
use crate::table::{Change, Snapshot};
use crate::time::Micros;

#[derive(Default)]
pub(crate) struct SourceResult {
    pub arrivals: Vec<Arrival>,
    pub tables: BTreeMap<TableName, StagedTable>,
    pub reports: Vec<StepReport>,
}

pub(crate) async fn run_source(run: Arc<Run>, source: Arc<Source>, known: Vec<Arrival>) -> Result<SourceResult> {
    let started = Instant::now();
    let [bronze, quarantine, silver] =
        [Layer::Bronze, Layer::Quarantine, Layer::Silver].map(|layer| source.table(layer));
    let (lent, inputs) = run.upstream_arrivals(&source);
    let bronze_cursor = Cursor { inputs, ..Cursor::of(&source.bronze_fingerprint) };
    let silver_cursor = Cursor::of(&source.silver_fingerprint);
    let retype = [&bronze, &quarantine].into_iter().any(|table| run.cursor(table) != Some(&bronze_cursor));
    let rebuild = retype || run.cursor(&silver) != Some(&silver_cursor);

    let mut arrivals = lent.filter(|_| retype).map_or_else(|| known.clone(), <[_]>::to_vec);
    let lands = run.request.land || run.request.land_first && known.is_empty();
    let (mut landed, mut on_landing) = (Vec::new(), Vec::new());
    if lands && lent.is_none() {
        landed = land::land(&run, &source, &mut arrivals, &mut on_landing).await?;
    }
    let with_warnings = |report: Option<StepReport>| {
        let mut report = report.or_else(|| (!on_landing.is_empty()).then(|| StepReport::new(&bronze)))?;
        on_landing.iter().for_each(|warning| report.warn(warning.clone()));
        Some(run.finished(report, started))
    };
    let decided = judge::apply_decisions(&mut arrivals, &run.decisions);
    if !rebuild && !decided && arrivals.iter().all(|arrival| arrival.verdict != Verdict::Held) {
        return Ok(SourceResult { arrivals, reports: Vec::from_iter(with_warnings(None)), ..SourceResult::default() });
    }

    run.progress.started(&bronze);
    let typed = bronze::update(&run, &source, &mut arrivals, landed, retype).await?;
    let mut reports = Vec::from_iter(with_warnings(typed.report));

    let started = Instant::now();
    run.progress.started(&silver);
    if retype && !run.request.keep_verdicts {
        judge::reopen_faulty(&source, &mut arrivals);
    }
    let before = if rebuild { None } else { Some(run.lake.snapshot(&silver).await?) };
    let step = SilverStep {
        run: &run,
        source: &source,
        known: &known,
        bronze: &typed.bronze.after,
        quarantine: &typed.quarantine.after,
        before,
    };
    let (arrivals, mut change, counts) = step.judge_and_version(arrivals).await?;
    run.compact(&silver, &mut change, holds_open_versions).await?;
    if rebuild || counts != Counts::default() {
        let (warnings, how) =
            (judge::warnings(&source, &known, &arrivals), run.why_derived_again(&silver).filter(|_| rebuild));
        reports.push(run.finished(StepReport { counts, warnings, how, ..StepReport::new(&silver) }, started));
    }
    let tables = [
        (bronze, typed.bronze, bronze_cursor.clone()),
        (quarantine, typed.quarantine, bronze_cursor),
        (silver, change, silver_cursor),
    ];
    let tables =
        tables.into_iter().map(|(table, change, cursor)| (table, StagedTable { change: Some(change), cursor }));
    Ok(SourceResult { arrivals, tables: tables.collect(), reports })
}

struct SilverStep<'a> {
    run: &'a Run,
    source: &'a Arc<Source>,
    /// The arrivals as the last run left them.
    known: &'a [Arrival],
    bronze: &'a Snapshot,
    quarantine: &'a Snapshot,
    /// `None` to derive all of silver again.
    before: Option<Snapshot>,
}

impl SilverStep<'_> {
    /// Only versioning shows how much an extract deletes, so it is done again without each that deletes too much.
    async fn judge_and_version(self, undecided: Vec<Arrival>) -> Result<(Vec<Arrival>, Change, Counts)> {
        let was_accepted: BTreeSet<i64> =
            self.known.iter().filter(|arrival| arrival.is_accepted()).map(|arrival| arrival.id).collect();
        let mut too_many_deletes = BTreeMap::<Micros, String>::new();
        loop {
            let mut arrivals = undecided.clone();
            let on_trial = if self.run.request.keep_verdicts {
                BTreeSet::new()
            } else {
                judge::judge(self.source, &mut arrivals, &too_many_deletes)
            };
            let counted = arrivals.iter().filter(|arrival| !arrival.contents.imported || self.source.history.is_some());
            let accepted: Vec<&Arrival> = counted.clone().filter(|arrival| arrival.is_accepted()).collect();
            let changed: Vec<&Arrival> =
                counted.filter(|arrival| arrival.is_accepted() != was_accepted.contains(&arrival.id)).collect();
            let data = columns::silver_data_schema(self.source, &accepted, &self.bronze.schema);
            let schema = with_system_columns(&data, &system::SILVER_COLUMNS)?;
            let before = self.before.as_ref().filter(|before| !columns::needs_rewriting(&before.schema, &schema));
            let derivation = Derivation {
                engine: &self.run.lake.engine,
                folder: self.run.folder(&self.source.table(Layer::Silver)),
                cluster: self.run.dispatch(&self.source.table(Layer::Silver)),
                source: self.source,
                bronze: self.bronze,
                quarantine: self.quarantine,
                before: before.map(|before| before.with_schema(Arc::clone(&schema))),
                data,
                schema,
                accepted,
                changed,
                on_trial: if self.source.load == Load::Full { on_trial } else { BTreeSet::new() },
            };
            match derivation.derive().await? {
                Outcome::Derived(change, counts) => return Ok((arrivals, *change, counts)),
                Outcome::TooManyDeletes { load, deleted, live } => {
                    too_many_deletes.insert(load, judge::too_many_deletes(self.source, deleted, live));
                }
            }
        }
    }
}
