//! One source's step: land what is new, type it into bronze, judge it, and bring silver up to date.
//!
//! A source's three tables and its arrivals change together or not at all.

mod arrival;
mod bronze;
mod columns;
mod complete;
mod ingest;
mod judge;
mod land;
mod remote;
mod reread;
mod upgrade;
mod warnings;
mod width;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use medal_plan::{Layer, Load, Source, TableName, system};

pub use arrival::{Arrival, Contents, Verdict};
pub(crate) use columns::{data_schema, with_system_columns};
pub(crate) use judge::FIRST_IS;
pub(crate) use remote::TypeJob;
pub(crate) use reread::DAMAGED_RAW_FILE;

use self::reread::Retype;
use crate::lake::Cursor;
use crate::run::{Run, StagedTable, StepReport};
use crate::silver::{Derivation, Outcome, holds_open_versions};
use crate::table::{Change, Snapshot};
use crate::time::Micros;
use crate::{Result, Warning};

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
    let bronze_cursor = Cursor { inputs, ..Cursor::of(&ingest::bronze_fingerprint(&source)) };
    let silver_cursor = Cursor::of(&source.silver_fingerprint);
    let is_current = [&bronze, &quarantine].into_iter().all(|table| run.cursor(table) == Some(&bronze_cursor));
    let retype = (!is_current).then(|| why_again(&run, &bronze, &bronze_cursor));
    let rebuild = retype.is_some() || run.cursor(&silver) != Some(&silver_cursor);

    let mut arrivals = lent.filter(|_| retype.is_some()).map_or_else(|| known.clone(), <[_]>::to_vec);
    let (mut landed, mut on_landing) = (Vec::new(), Vec::new());
    if retype.is_some() {
        land::mend(&source, &mut arrivals, &mut on_landing);
    }
    let lands = run.request.land || run.request.land_first && known.is_empty();
    if lands && lent.is_none() {
        landed = land::land(&run, &source, &mut arrivals, &mut on_landing).await?;
    }
    let bronze_report = |report: Option<StepReport>, on_landing: Vec<Warning>| {
        let look = || (!on_landing.is_empty()).then(|| StepReport { only_looked: true, ..StepReport::new(&bronze) });
        let mut report = report.or_else(look)?;
        on_landing.into_iter().for_each(|warning| report.warn(warning));
        Some(run.finished(report, started))
    };
    let decided = judge::apply_decisions(&mut arrivals, &run.decisions);
    if !rebuild && !decided && arrivals.iter().all(|arrival| arrival.verdict != Verdict::Held) {
        let reports = Vec::from_iter(bronze_report(None, on_landing));
        return Ok(SourceResult { arrivals, reports, ..SourceResult::default() });
    }

    run.progress.started(&bronze);
    let typed = bronze::update(&run, &source, &mut arrivals, landed, retype).await?;
    on_landing.extend(land::repeats(&run, &source, &arrivals));
    complete::note(&run.lake.engine, &source, &typed.bronze.after, &mut arrivals, retype.is_some()).await?;
    let mut reports = Vec::from_iter(bronze_report(typed.report, on_landing));

    let started = Instant::now();
    run.progress.started(&silver);
    if retype == Some(Retype::NewRules) && !run.request.keep_verdicts {
        judge::reopen_faulty(&source, &mut arrivals);
    }
    let why_silver = why_again(&run, &silver, &silver_cursor);
    let step = SilverStep {
        run: &run,
        source: &source,
        known: &known,
        bronze: &typed.bronze.after,
        quarantine: &typed.quarantine.after,
        before: if rebuild { None } else { Some(run.lake.snapshot(&silver).await?) },
        has_new_rules: retype.is_none() && why_silver == Retype::NewRules,
    };
    let (arrivals, mut change, report) = step.judge_and_version(arrivals).await?;
    run.compact(&silver, &mut change, holds_open_versions).await?;
    if let Some(mut report) = report {
        report.how = run.why_derived_again(&silver).filter(|_| rebuild);
        if why_silver == Retype::Upgrade && !run.request.aside && run.request.erase.is_none() {
            let repairs = upgrade::repairs(&run, &silver, &change.after, &known, &arrivals).await?;
            repairs.into_iter().for_each(|warning| report.warn(warning));
        }
        reports.push(run.finished(report, started));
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

/// For a table that is derived again, to reflect `wanted`.
fn why_again(run: &Run, table: &TableName, wanted: &Cursor) -> Retype {
    // Earlier releases kept only the plan's fingerprint, with no `deleted_when` after it.
    let as_kept = |old: &Cursor| match wanted.fingerprint.split_once(' ') {
        Some((of_plan, _)) if old.is_outdated() => of_plan,
        _ => wanted.fingerprint.as_str(),
    };
    let has_same_rules = |old: &&Cursor| old.fingerprint == as_kept(old) && old.inputs == wanted.inputs;
    match run.lake.state(table).map(|state| &state.cursor).filter(has_same_rules) {
        Some(old) if old.is_outdated() => Retype::Upgrade,
        Some(_) => Retype::SameRules,
        None => Retype::NewRules,
    }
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
    /// Only the rules of versioning have changed, so what they leave out of any load is news.
    has_new_rules: bool,
}

impl SilverStep<'_> {
    /// Only versioning shows how much an extract deletes, so it is done again without each that deletes too much.
    /// There is no report if silver is made from the same arrivals as before.
    async fn judge_and_version(self, undecided: Vec<Arrival>) -> Result<(Vec<Arrival>, Change, Option<StepReport>)> {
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
            let table = self.source.table(Layer::Silver);
            self.run.catalog.description(&table).check_columns(&table, &schema)?;
            let before = self.before.as_ref().filter(|before| !columns::needs_rewriting(&before.schema, &schema));
            let (news, is_idle) = (warnings::news(&accepted, &was_accepted), before.is_some() && changed.is_empty());
            let mut report = StepReport::new(&table);
            warnings::of_arrivals(self.source, &accepted, &news).into_iter().for_each(|warning| report.warn(warning));
            let derivation = Derivation {
                engine: &self.run.lake.engine,
                folder: self.run.folder(&table),
                cluster: self.run.dispatch(&table),
                source: self.source,
                bronze: self.bronze,
                quarantine: self.quarantine,
                before: before.map(|before| before.with_schema(Arc::clone(&schema))),
                data,
                schema,
                news: if self.has_new_rules { accepted.iter().map(|arrival| arrival.id).collect() } else { news },
                accepted,
                changed,
                on_trial: if self.source.load == Load::Full { on_trial } else { BTreeSet::new() },
            };
            match derivation.derive().await? {
                Outcome::Derived(change, counts, findings) => {
                    findings.warnings().for_each(|warning| report.warn(warning));
                    return Ok((arrivals, *change, (!is_idle).then_some(StepReport { counts, ..report })));
                }
                Outcome::TooManyDeletes { load, deleted, live } => {
                    too_many_deletes.insert(load, judge::too_many_deletes(self.source, deleted, live));
                }
            }
        }
    }
}
