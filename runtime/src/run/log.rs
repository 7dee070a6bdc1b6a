//! The load log: `medal.arrivals` and `medal.runs`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::{ArrayWriter, ReaderBuilder};
use medal_plan::{Layer, TableName};
use serde_json::{Value, json};

use super::{Report, Run, Status, StepReport};
use crate::table::{Change, Difference, KeySet, Patch, Snapshot, schema_of, write_file};
use crate::{Arrival, Error, Lake, Result, Warning};

const ARRIVAL_COLUMNS: [(&str, &str); 17] = [
    ("id", "bigint"),
    ("source", "string"),
    ("path", "string"),
    ("as_of", "timestamp"),
    ("verdict", "string"),
    ("reason", "string"),
    ("decided", "boolean"),
    ("rows", "bigint"),
    ("rejected", "bigint"),
    ("run", "bigint"),
    ("landed_at", "timestamp"),
    ("bytes", "bigint"),
    ("sha256", "string"),
    ("raw_file", "string"),
    ("stamp", "string"),
    ("position", "string"),
    ("contents", "string"),
];

pub(crate) const STANDING_WARNINGS: &str = "standing_warnings";

const RUN_COLUMNS: [(&str, &str); 17] = [
    ("run", "bigint"),
    ("at", "timestamp"),
    ("command", "string"),
    ("plan", "string"),
    ("table_name", "string"),
    ("status", "string"),
    ("read", "bigint"),
    ("rejected", "bigint"),
    ("added", "bigint"),
    ("changed", "bigint"),
    ("deleted", "bigint"),
    ("seconds", "double"),
    ("how", "string"),
    ("broken_expectations", "string"),
    ("warnings", "string"),
    (STANDING_WARNINGS, "string"),
    ("landing_warnings", "string"),
];

pub(crate) fn arrivals_table() -> TableName {
    TableName::new(Layer::Medal, "arrivals")
}

pub(crate) fn runs_table() -> TableName {
    TableName::new(Layer::Medal, "runs")
}

/// By silver table.
pub(crate) fn by_source(arrivals: Vec<Arrival>) -> BTreeMap<TableName, Vec<Arrival>> {
    let mut grouped = BTreeMap::<TableName, Vec<Arrival>>::new();
    arrivals
        .into_iter()
        .for_each(|arrival| grouped.entry(TableName::new(Layer::Silver, &arrival.source)).or_default().push(arrival));
    grouped
}

impl Lake {
    /// Every arrival, in the order of landing.
    pub async fn arrivals(&self) -> Result<Vec<Arrival>> {
        if self.state(&arrivals_table()).is_none() {
            return Ok(Vec::new());
        }
        let (table, mut writer) = (self.snapshot(&arrivals_table()).await?, ArrayWriter::new(Vec::new()));
        for batches in futures::future::try_join_all(table.files.iter().map(|file| file.read(&table.schema))).await? {
            batches.iter().try_for_each(|batch| writer.write(batch))?;
        }
        writer.finish()?;
        let parse = |mut row: Value| {
            row["contents"] = serde_json::from_str(row["contents"].as_str().unwrap_or_default())?;
            serde_json::from_value::<Arrival>(row)
        };
        let arrivals = serde_json::from_slice::<Vec<Value>>(&writer.into_inner())
            .and_then(|rows| rows.into_iter().map(parse).collect());
        let mut arrivals: Vec<Arrival> =
            arrivals.map_err(|cause| Error::Damaged { file: arrivals_table().to_string(), cause })?;
        arrivals.sort_by_key(|arrival| arrival.id);
        // medal 0.1.0 could repeat rows when another writer committed during a run.
        arrivals.dedup_by_key(|arrival| arrival.id);
        Ok(arrivals)
    }

    /// The change that takes `medal.arrivals` from `before` to `after`. `None` if there is none to make.
    pub(crate) async fn record_arrivals(&self, before: &[Arrival], after: &[Arrival]) -> Result<Option<Change>> {
        let mut gone: HashMap<i64, &Arrival> = before.iter().map(|arrival| (arrival.id, arrival)).collect();
        let changed: Vec<&Arrival> = after.iter().filter(|arrival| gone.remove(&arrival.id) != Some(arrival)).collect();
        if changed.is_empty() && gone.is_empty() && self.state(&arrivals_table()).is_some() {
            return Ok(None);
        }
        let table = self.log_table(&arrivals_table(), &ARRIVAL_COLUMNS).await?;
        let ids = Int64Array::from_iter_values(changed.iter().map(|arrival| arrival.id).chain(gone.into_keys()));
        let row = |arrival: &&Arrival| {
            let mut row = json!(arrival);
            row["contents"] = row["contents"].to_string().into();
            row
        };
        let add = to_batch(&changed.iter().map(row).collect::<Vec<_>>(), &table.schema)?;
        let id = vec!["id".to_owned()];
        let patch = Patch::of_slices(KeySet::new(vec![Arc::new(ids)])?, id.clone(), add, id);
        let (after, _) = patch.apply(&self.engine, &table, &self.folder(&arrivals_table())).await?;
        Ok(Some(Change::new(after, Some(Difference::UNKNOWN))))
    }

    async fn log_table(&self, table: &TableName, columns: &[(&str, &str)]) -> Result<Snapshot> {
        let files = self.published(table).await?.map(|published| published.snapshot.files.clone()).unwrap_or_default();
        Ok(Snapshot { schema: schema_of(columns.iter().copied())?, files })
    }
}

impl Run {
    /// One row for each step, and one with no table for the run as a whole.
    pub(super) async fn record(&self, report: &Report, plan: &str, seconds: f64) -> Result<Change> {
        let mut total = super::Counts::default();
        report.steps.iter().for_each(|step| total += step.counts);
        let mut whole = json!(total);
        whole["seconds"] = json!(seconds);
        whole["status"] = json!(if report.has_failures() {
            "failed"
        } else if report.held.is_empty() {
            "done"
        } else {
            "held"
        });
        whole["landing_warnings"] = json!(self.landing_warnings(report));
        let steps = report.steps.iter().map(|step| {
            let mut row = json!(step);
            row["table_name"] = json!(step.table);
            row["broken_expectations"] =
                json!((!step.broken_expectations.is_empty()).then(|| json!(step.broken_expectations).to_string()));
            row["warnings"] = json!((!step.warnings.is_empty()).then(|| step.warnings.join("\n")));
            row[STANDING_WARNINGS] = json!(standing_warnings(step));
            row
        });
        let mut rows: Vec<Value> = steps.chain([whole]).collect();
        for row in &mut rows {
            for (name, value) in [
                ("run", json!(self.number)),
                ("at", json!(self.at)),
                ("command", json!(self.request.command)),
                ("plan", json!(plan)),
            ] {
                row[name] = value;
            }
        }
        let mut table = self.lake.log_table(&runs_table(), &RUN_COLUMNS).await?;
        if self.request.erase.is_some() {
            table = crate::upkeep::without_messages(self, &table).await?;
        }
        table
            .files
            .push(write_file(&self.folder(&runs_table()), &table.schema, vec![to_batch(&rows, &table.schema)?]).await?);
        Ok(Change::new(table, Some(Difference::UNKNOWN)))
    }

    /// A JSON object that has, for each source whose arrivals the run looked for, the warnings of that look alone.
    fn landing_warnings(&self, report: &Report) -> Option<String> {
        let steps: HashMap<&TableName, &StepReport> = report.steps.iter().map(|step| (&step.table, step)).collect();
        let mut looks = BTreeMap::<TableName, Vec<&Warning>>::new();
        for source in self.catalog.sources().filter(|_| self.request.land) {
            let tables @ [bronze, _, silver] =
                &[Layer::Bronze, Layer::Quarantine, Layer::Silver].map(|layer| source.table(layer));
            let is_selected =
                self.request.select.as_ref().is_none_or(|selected| tables.iter().any(|table| selected.contains(table)));
            if is_selected && steps.get(silver).is_none_or(|step| step.status == Status::Done) {
                let all = steps.get(bronze).into_iter().flat_map(|step| &step.warning_details);
                looks.insert(bronze.clone(), all.filter(|warning| warning.is_rechecked).collect());
            }
        }
        (!looks.is_empty()).then(|| json!(looks).to_string())
    }
}

/// A JSON array of the warnings that take the place of the table's earlier ones. `None` where those still stand.
fn standing_warnings(step: &StepReport) -> Option<String> {
    let lasting: Vec<&Warning> = step.warning_details.iter().filter(|warning| !warning.is_rechecked).collect();
    let replaces = step.status == Status::Done && !(step.only_looked && lasting.is_empty());
    replaces.then(|| json!(lasting).to_string())
}

fn to_batch(rows: &[Value], schema: &SchemaRef) -> Result<RecordBatch> {
    let mut decoder = ReaderBuilder::new(Arc::clone(schema)).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))))
}
