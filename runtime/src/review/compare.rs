//! How a table's rows differ between two versions of it.
//!
//! The columns are renamed `c0`, `c1` and so on, so that no name of the user's is ever part of the SQL here.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, lit};
use itertools::Itertools;
use medal_common::Result;
use medal_incremental::Tables;
use medal_plan::{Kind, Layer, Load, Plan, TableName, system};
use medal_sql::Scope;
use medal_table::Engine;
use serde::Serialize;

use super::text::texts;

const MAX_TRANSITIONS: usize = 5;
/// Each costs a pass over both versions.
const MAX_COLUMNS_WITH_TRANSITIONS: usize = 20;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub table: TableName,
    pub rows_before: usize,
    pub rows_after: usize,
    pub added: usize,
    pub removed: usize,
    /// Without a key, a changed row counts as one removed and one added.
    pub changed: Option<usize>,
    /// The columns that change in rows that stay.
    pub columns: Vec<ColumnMovement>,
    pub totals: Vec<Total>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnMovement {
    pub name: String,
    pub changed: usize,
    /// Its values are never read out.
    pub is_personal: bool,
    pub commonest: Vec<Transition>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Transition {
    pub before: Option<String>,
    pub after: Option<String>,
    pub rows: usize,
}

/// The sum of a measure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Total {
    pub column: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

struct Column {
    name: String,
    /// Its type before and after, where it is there.
    types: [Option<DataType>; 2],
    is_key: bool,
    is_measure: bool,
    is_personal: bool,
}

pub(crate) struct Versions {
    engine: Engine,
    table: TableName,
    /// `gold.v0` is the old version, and `gold.v1` the new.
    tables: Tables,
    columns: Vec<Column>,
}

impl Versions {
    /// `personal` holds the tables and columns whose values must not be shown.
    pub fn new(
        engine: &Engine,
        plan: &Plan,
        table: &TableName,
        sides: [LogicalPlan; 2],
        personal: &HashSet<(TableName, String)>,
    ) -> Result<Self> {
        let position = |side: usize, name: &str| {
            sides[side].schema().fields().iter().position(|field| field.name().to_lowercase() == name.to_lowercase())
        };
        let names = sides.iter().rev().flat_map(|side| side.schema().fields()).map(|field| field.name());
        let key = key_of(plan, table);
        let columns = names.unique_by(|name| name.to_lowercase()).map(|name| {
            let types = [0, 1]
                .map(|side| position(side, name).map(|index| sides[side].schema().field(index).data_type().clone()));
            let is_personal =
                personal.iter().any(|(of, column)| of == table && column.to_lowercase() == name.to_lowercase());
            let is_key = key.contains(name);
            let is_measure = !is_key
                && !is_personal
                && types.iter().flatten().all(DataType::is_numeric)
                && can_measure(plan, table, name);
            Column { name: name.clone(), types, is_key, is_measure, is_personal }
        });
        let mut columns = columns.collect_vec();
        if key.is_empty() {
            // A table of measures that declares no key usually has one row for each value of its other columns.
            let is_shared = |column: &Column| column.types.iter().all(Option::is_some);
            let has_measures = columns.iter().any(|column| column.is_measure);
            columns
                .iter_mut()
                .for_each(|column| column.is_key = has_measures && !column.is_measure && is_shared(column));
        }
        let mut tables = Tables::new();
        for (side, rows) in sides.iter().enumerate() {
            let renamed = columns.iter().enumerate().filter_map(|(index, column)| {
                let field = rows.schema().qualified_field(position(side, &column.name)?);
                Some(Expr::from(field).alias(format!("c{index}")))
            });
            let rows = LogicalPlanBuilder::from(rows.clone()).project(renamed.chain([lit(true).alias("present")]))?;
            tables.insert(TableName::new(Layer::Gold, format!("v{side}")), rows.build()?);
        }
        Ok(Self { engine: engine.spilling(), table: table.clone(), tables, columns })
    }

    pub async fn compare(&self) -> Result<Comparison> {
        let ((rows_before, before), (rows_after, after)) = (self.sums(0).await?, self.sums(1).await?);
        let measures = self.columns.iter().filter(|column| column.is_measure).zip(before.into_iter().zip(after));
        let mut comparison = Comparison {
            table: self.table.clone(),
            rows_before,
            rows_after,
            added: rows_after,
            removed: rows_before,
            changed: None,
            columns: Vec::new(),
            totals: measures
                .map(|(column, (before, after))| Total { column: column.name.clone(), before, after })
                .collect(),
        };
        if rows_before > 0 && rows_after > 0 && !self.match_by_key(&mut comparison).await? {
            self.match_whole_rows(&mut comparison).await?;
        }
        Ok(comparison)
    }

    async fn query(&self, sql: &str) -> Result<RecordBatch> {
        let table = |_: &str, name: &str| {
            self.tables.get(&TableName::new(Layer::Gold, name)).map(|rows| Arc::clone(rows.schema().inner()))
        };
        let scope = Scope { table: &table, parameters: &BTreeMap::new(), deterministic: true };
        let query = medal_sql::plan_query(&medal_sql::parse(sql)?, &scope)?;
        self.engine.collect(&medal_incremental::bind(query.plan, &self.tables)?).await
    }

    async fn one_row(&self, sql: &str) -> Result<Vec<Option<String>>> {
        self.query(sql).await?.columns().iter().map(|values| Ok(texts(values)?.pop().flatten())).collect()
    }

    /// The number of rows, and the sum of each measure.
    async fn sums(&self, side: usize) -> Result<(usize, Vec<Option<String>>)> {
        let measures = self.columns.iter().enumerate().filter(|(_, column)| column.is_measure);
        let sums = measures.map(|(index, column)| match &column.types[side] {
            None => ", cast(null as string)".to_owned(),
            Some(whole) if whole.is_integer() => format!(", sum(cast(c{index} as decimal(20,0)))"),
            Some(_) => format!(", sum(c{index})"),
        });
        let mut row = self.one_row(&format!("select count(*){} from gold.v{side}", sums.collect::<String>())).await?;
        Ok((number(&row.remove(0)), row))
    }

    /// The columns that both versions have.
    fn shared(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| column.types.iter().all(Option::is_some))
    }

    /// A column in a form that can be compared with the other version's: `1.50` is `1.500`, whatever the types.
    fn comparable(&self, side: &str, index: usize) -> String {
        let [Some(before), Some(after)] = &self.columns[index].types else { return "null".to_owned() };
        let is_alike = (before == after && !before.is_nested()) || (before.is_numeric() && after.is_numeric());
        if is_alike { format!("{side}.c{index}") } else { format!("cast({side}.c{index} as string)") }
    }

    fn same(&self, index: usize) -> String {
        format!("{} <=> {}", self.comparable("o", index), self.comparable("n", index))
    }

    /// False if there is no key that tells the rows of both versions apart.
    async fn match_by_key(&self, comparison: &mut Comparison) -> Result<bool> {
        let key = self.shared().filter(|(_, column)| column.is_key).map(|(index, _)| index).collect_vec();
        if key.is_empty() || key.len() < self.columns.iter().filter(|column| column.is_key).count() {
            return Ok(false);
        }
        for side in 0..2 {
            let parts = key.iter().map(|index| format!("c{index}")).join(", ");
            if self
                .query(&format!("select 1 from gold.v{side} group by {parts} having count(*) > 1 limit 1"))
                .await?
                .num_rows()
                > 0
            {
                return Ok(false);
            }
        }
        let joined = format!("gold.v0 o join gold.v1 n on {}", key.iter().map(|index| self.same(*index)).join(" and "));
        let others = self.shared().filter(|(_, column)| !column.is_key).collect_vec();
        let flags: String =
            others.iter().map(|(index, _)| format!(", not ({}) as d{index}", self.same(*index))).collect();
        let any = others.iter().map(|(index, _)| format!("d{index}")).chain(["false".to_owned()]).join(", ");
        let each: String = others.iter().map(|(index, _)| format!(", count_if(d{index})")).collect();
        let sql = format!(
            "select count(*), count_if(true in ({any})){each} from (select o.present{flags} from {joined}) pairs"
        );
        let counts = self.one_row(&sql).await?.iter().map(number).collect_vec();
        (comparison.added, comparison.removed) =
            (comparison.rows_after - counts[0], comparison.rows_before - counts[0]);
        comparison.changed = Some(counts[1]);
        for ((index, column), changed) in others.into_iter().zip(&counts[2..]).filter(|(_, changed)| **changed > 0) {
            let is_shown = !column.is_personal && comparison.columns.len() < MAX_COLUMNS_WITH_TRANSITIONS;
            let commonest = if is_shown { self.transitions(index, &joined).await? } else { Vec::new() };
            let (name, is_personal) = (column.name.clone(), column.is_personal);
            comparison.columns.push(ColumnMovement { name, changed: *changed, is_personal, commonest });
        }
        Ok(true)
    }

    async fn transitions(&self, index: usize, joined: &str) -> Result<Vec<Transition>> {
        let sql = format!(
            "select cast(o.c{index} as string) as was, cast(n.c{index} as string) as becomes, count(*) as times \
             from {joined} where not ({}) group by 1, 2 order by 3 desc, 1, 2 limit {MAX_TRANSITIONS}",
            self.same(index)
        );
        let found = self.query(&sql).await?;
        let rows = itertools::izip!(texts(found.column(0))?, texts(found.column(1))?, texts(found.column(2))?);
        Ok(rows.map(|(before, after, rows)| Transition { before, after, rows: number(&rows) }).collect())
    }

    async fn match_whole_rows(&self, comparison: &mut Comparison) -> Result<()> {
        let values: String =
            self.shared().map(|(index, _)| format!(", {} as c{index}", self.comparable("t", index))).collect();
        let groups: String = self.shared().map(|(index, _)| format!(", c{index}")).collect();
        let both = format!(
            "select -1 as side, present{values} from gold.v0 t union all select 1, present{values} from gold.v1 t"
        );
        let balances = format!("select sum(side) as balance from ({both}) sides group by present{groups}");
        let sql = format!(
            "select sum(if(balance > 0, balance, 0)), sum(if(balance < 0, -balance, 0)) from ({balances}) balances"
        );
        let counts = self.one_row(&sql).await?;
        (comparison.added, comparison.removed) = (number(&counts[0]), number(&counts[1]));
        Ok(())
    }
}

fn number(text: &Option<String>) -> usize {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// What identifies a row of this table from one version of it to the next.
fn key_of(plan: &Plan, table: &TableName) -> Vec<String> {
    let (key, is_versioned) = match (plan.model(table), plan.source_of(table)) {
        (Some(model), _) => (model.key.clone(), model.is_type_2()),
        (_, Some(_)) if table.layer != Layer::Silver => {
            (vec![system::ARRIVAL.to_owned(), system::ROW.to_owned()], false)
        }
        (_, Some(source)) if source.load != Load::Append => (source.versioning.key.clone(), true),
        _ => (Vec::new(), false),
    };
    key.into_iter().chain(is_versioned.then(|| system::VALID_FROM.to_owned())).collect()
}

/// A sum over a dimension, over versions or over references means nothing.
fn can_measure(plan: &Plan, table: &TableName, name: &str) -> bool {
    let model = plan.model(table).filter(|model| model.kind != Some(Kind::Dimension) && !model.is_type_2());
    model.is_some_and(|model| model.column(name).is_none_or(|column| column.references.is_none()))
}
