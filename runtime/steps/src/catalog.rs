//! A plan's tables, by name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use medal_incremental::TableFacts;
use medal_plan::{Layer, Model, Plan, Source, TableName, system};
use medal_table::{schema_of, with_system_columns};

use crate::schemas::data_schema;

pub struct Catalog {
    pub plan: Plan,
    /// By their silver tables.
    sources: HashMap<TableName, Arc<Source>>,
    models: HashMap<TableName, Arc<Model>>,
}

impl Catalog {
    pub fn new(plan: Plan) -> Self {
        let sources =
            plan.sources.iter().map(|source| (source.table(Layer::Silver), Arc::new(source.clone()))).collect();
        let models = plan.models.iter().map(|model| (model.table.clone(), Arc::new(model.clone()))).collect();
        Self { plan, sources, models }
    }

    /// The source that makes this bronze, quarantine or silver table.
    pub fn source(&self, table: &TableName) -> Option<&Arc<Source>> {
        let of_sources = matches!(table.layer, Layer::Bronze | Layer::Quarantine | Layer::Silver);
        self.sources.get(&TableName::new(Layer::Silver, &table.name)).filter(|_| of_sources)
    }

    pub fn model(&self, table: &TableName) -> Option<&Arc<Model>> {
        self.models.get(table)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.plan.sources.iter().filter_map(|source| self.sources.get(&source.table(Layer::Silver)))
    }

    /// Each after those that it depends on.
    pub fn models(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.plan.models.iter().filter_map(|model| self.model(&model.table))
    }

    /// These tables, and every silver and gold table that they are made from.
    pub fn with_ancestors<'a>(&'a self, tables: impl Iterator<Item = &'a TableName>) -> BTreeSet<TableName> {
        let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(tables));
        while let Some(table) = waiting.pop() {
            if found.insert(table.clone()) {
                waiting.extend(self.model(table).into_iter().flat_map(|model| model.dependencies()));
            }
        }
        found
    }

    /// The columns that a mapping may read.
    pub fn declared_schema(&self, table: &TableName) -> Option<SchemaRef> {
        let (own, more): (_, &[_]) = match (self.model(table), self.sources.get(table)) {
            (Some(model), _) => {
                let own = schema_of(model.columns.iter().map(|column| (&column.name, &column.data_type)));
                (own, if model.is_type_2() { &system::TYPE_2_COLUMNS } else { &[] })
            }
            (None, source) => (data_schema(source?, &[]), &system::SILVER_COLUMNS),
        };
        with_system_columns(own.ok()?.as_ref(), more).ok()
    }

    pub(crate) fn has_pii(&self, table: &TableName) -> bool {
        self.model(table).is_some_and(|model| model.columns.iter().any(|column| column.pii))
            || self.source(table).is_some_and(|source| source.columns.iter().any(|column| column.pii))
    }

    pub fn facts(&self, table: &TableName) -> TableFacts {
        let of_source = || self.sources.get(table).map(|source| TableFacts::of_source(source));
        self.model(table).map(|model| TableFacts::of_model(model)).or_else(of_source).unwrap_or_default()
    }
}
