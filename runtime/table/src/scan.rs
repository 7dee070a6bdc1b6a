//! Reads a snapshot in a DataFusion plan, opening only the files that the filters allow.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, ScalarValue, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::{TableProvider, TableType, provider_as_source};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, LogicalPlanBuilder, Operator, TableProviderFilterPushDown};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_common::Result;
use parquet::arrow::arrow_reader::RowSelection;

use crate::file::{DataFile, bounds};
use crate::keys::KeySet;
use crate::snapshot::Snapshot;
use crate::stats::Bound;

impl Snapshot {
    pub fn scan(&self) -> Result<LogicalPlanBuilder> {
        Ok(LogicalPlanBuilder::scan("files", provider_as_source(Arc::new(self.clone())), None)?)
    }

    /// The files that may hold a row for which `condition` is true, and the others.
    pub fn split_by(&self, condition: &Expr) -> (Self, Self) {
        let mut possible = vec![true; self.files.len()];
        // A condition that statistics cannot answer rules nothing out.
        for allowed in split_conjunction(condition).into_iter().filter_map(|part| self.files_allowed_by(part)) {
            possible.iter_mut().zip(allowed).for_each(|(possible, allowed)| *possible &= allowed);
        }
        self.split(&BooleanArray::from(possible))
    }

    /// The files that may hold a row for which every filter is true.
    pub fn pruned(&self, filters: &[Expr]) -> Self {
        filters.iter().fold(self.clone(), |kept, filter| kept.split_by(filter).0)
    }

    fn files_allowed_by(&self, condition: &Expr) -> Option<Vec<bool>> {
        if self.files.is_empty() {
            return None;
        }
        if let Some((keys, parts)) = KeySet::in_condition(condition) {
            let is_computed = parts.iter().any(|part| !matches!(part, Expr::Column(_)));
            let by_day = is_computed.then(|| self.files_allowed_on_some_day(condition)).flatten();
            return by_day.or_else(|| keys.files_that_may_hold(self, parts).ok());
        }
        let calls_function = condition.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).unwrap_or(false);
        let compares_two = matches!(condition, Expr::BinaryExpr(BinaryExpr { op: Operator::IsDistinctFrom, .. }));
        if let Some(allowed) =
            (calls_function || compares_two).then(|| self.files_allowed_on_some_day(condition)).flatten()
        {
            return Some(allowed);
        }
        let condition = self.compile(condition)?;
        PruningPredicateBuilder::new()
            .with_file_schema(Arc::clone(&self.schema))
            .try_build(condition)
            .ok()?
            .prune(self)
            .ok()
    }

    fn compile(&self, condition: &Expr) -> Option<Arc<dyn PhysicalExpr>> {
        let schema = DFSchema::try_from_qualified_schema("files", &self.schema).ok()?;
        create_physical_expr(condition, &schema, &ExecutionProps::new(), &Default::default()).ok()
    }

    /// A set of keys picks out few rows, so their other columns are best decoded once they are found. Only keys that
    /// are plain columns are looked for here, since any other may fail on a row that another filter removes.
    fn row_filter(&self, filters: &[Expr]) -> Option<Arc<dyn PhysicalExpr>> {
        let is_plain = |parts: &[Expr]| !parts.is_empty() && parts.iter().all(|part| matches!(part, Expr::Column(_)));
        let key_sets = filters.iter().filter(|filter| KeySet::in_condition(filter).is_some_and(|set| is_plain(set.1)));
        // A lower bound is cheaper to test, and goes first.
        let is_floor = |filter: &&Expr| {
            matches!(filter, Expr::BinaryExpr(BinaryExpr { left, op: Operator::GtEq, right })
                if left.try_as_col().is_some() && right.as_literal().is_some_and(|least| !least.data_type().is_floating()))
        };
        let floors = filters.iter().filter(is_floor).filter(|_| key_sets.clone().next().is_some());
        self.compile(&conjunction(floors.chain(key_sets.clone()).cloned())?)
    }

    fn read_files(
        &self,
        state: &dyn Session,
        files: &[&Arc<DataFile>],
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let folder = &files[0].folder;
        let url = folder.scan_url()?;
        state.runtime_env().register_object_store(url.as_ref(), Arc::clone(&folder.store));
        let entries = files.iter().map(|file| {
            let mut entry = PartitionedFile::new("", file.bytes);
            entry.object_meta.location = file.folder.file(&file.name);
            let selection = file.live_rows()?.map(|live| RowSelection::from_filters(&[live.into()]));
            Ok(selection.map(ParquetRowSelection::new).into_iter().fold(entry, PartitionedFile::with_extension))
        });
        let entries = entries.collect::<Result<Vec<_>>>().map_err(|error| DataFusionError::External(error.into()))?;
        let groups = entries.chunks(entries.len().div_ceil(state.config().target_partitions()));
        let mut statistics = Statistics::new_unknown(&self.schema);
        statistics.num_rows = Precision::Inexact(files.iter().map(|file| file.rows()).sum());
        let mut source = ParquetSource::new(Arc::clone(&self.schema))
            .with_table_parquet_options(crate::int96::scan_options())
            .with_metadata_size_hint(32 << 10);
        if let Some(predicate) = self.row_filter(filters) {
            source = source.with_predicate(predicate).with_pushdown_filters(true);
        }
        let config = FileScanConfigBuilder::new(url, Arc::new(source))
            .with_file_groups(groups.map(|group| FileGroup::new(group.to_vec())).collect())
            .with_statistics(statistics)
            .with_projection_indices(columns.cloned())?;
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

#[async_trait]
impl TableProvider for Snapshot {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let filters = if state.config_options().execution.parquet.pruning { filters } else { &[] };
        let kept = match conjunction(filters.iter().cloned()) {
            Some(all) => self.sift_by(&all).await.map_err(|error| DataFusionError::External(error.into()))?.0,
            None => self.clone(),
        };
        if kept.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, columns)?)));
        }
        let by_store = kept.files.iter().into_group_map_by(|file| file.folder.store_id);
        UnionExec::try_new(
            by_store.values().map(|files| self.read_files(state, files, columns, filters)).try_collect()?,
        )
    }
}

impl Snapshot {
    fn column_bounds(&self, column: &Column, bound: Bound) -> Option<ArrayRef> {
        Some(bounds(&self.files, &column.name, self.schema.field_with_name(&column.name).ok()?.data_type(), bound))
    }
}

impl PruningStatistics for Snapshot {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.column_bounds(column, Bound::Least)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.column_bounds(column, Bound::Greatest)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(
            self.files.iter().map(|file| file.stats.null_count.get(&column.name).copied()).collect::<UInt64Array>(),
        ))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.files.iter().map(|file| Some(file.stats.num_records as u64)).collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
