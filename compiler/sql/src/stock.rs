//! The public interface, over DataFusion's own planner and casts.

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock};

use chrono::{FixedOffset, NaiveDate, NaiveDateTime};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::prelude::SessionConfig;
use futures::executor::block_on;
use sqlparser::dialect::DatabricksDialect;
use sqlparser::parser::Parser;

use crate::error::{ErrorKind, Result, SqlError};

#[derive(Debug, Clone)]
pub struct Script {
    sql: String,
    statements: Vec<sqlparser::ast::Statement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableUse {
    pub schema: String,
    pub name: String,
    pub span: Range<usize>,
}

pub struct Scope<'a> {
    pub table: &'a (dyn Fn(&str, &str) -> Option<SchemaRef> + Sync),
    pub parameters: &'a BTreeMap<String, Expr>,
    pub deterministic: bool,
}

#[derive(Debug, Clone)]
pub struct Query {
    pub plan: LogicalPlan,
    pub names: Vec<String>,
}

pub fn parse(sql: &str) -> Result<Script> {
    let statements = Parser::parse_sql(&DatabricksDialect {}, sql).map_err(|e| SqlError::syntax(e.to_string()))?;
    Ok(Script { sql: sql.to_lowercase(), statements })
}

impl Script {
    pub fn tables(&self) -> Vec<TableUse> {
        let mut uses = Vec::new();
        let _ = sqlparser::ast::visit_relations(&self.statements, |relation| {
            let text = relation.to_string().to_lowercase();
            if let Some((schema, name)) = text.replace('`', "").split_once('.') {
                let start = self.sql.find(&text).unwrap_or(0);
                uses.push(TableUse { schema: schema.into(), name: name.into(), span: start..start + text.len() });
            }
            ControlFlow::<()>::Continue(())
        });
        uses
    }

    pub fn normalized(&self) -> String {
        self.statements.iter().map(ToString::to_string).collect::<String>().replace(" AS ", " ")
    }
}

pub fn normalized_expression(sql: &str) -> Result<String> {
    Ok(parse(&format!("select {sql}"))?.normalized())
}

/// The bytes of the SQL that name this use of a column.
pub fn column_span(_column: &Column) -> Option<Range<usize>> {
    None
}

fn planner() -> SessionState {
    static STATE: LazyLock<SessionState> = LazyLock::new(|| {
        let config = SessionConfig::new().set_str("datafusion.sql_parser.dialect", "databricks");
        let mut state = session_state(config, Arc::default());
        for function in datafusion_spark::all_default_scalar_functions() {
            let _ = state.register_udf(function);
        }
        state
    });
    STATE.clone()
}

fn lower(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_name(field.name().to_lowercase()));
    Schema::new(fields.collect::<Vec<_>>())
}

fn bind(expr: Expr, parameters: &BTreeMap<String, Expr>) -> datafusion::error::Result<Transformed<Expr>> {
    expr.transform_up(|expr| match &expr {
        Expr::Placeholder(p) => match parameters.get(&p.id[1..].to_lowercase()) {
            Some(value) => Ok(Transformed::yes(value.clone())),
            None => datafusion::common::plan_err!("unknown parameter {}", p.id),
        },
        _ => Ok(Transformed::no(expr)),
    })
}

pub fn plan_query(script: &Script, scope: &Scope) -> Result<Query, Vec<SqlError>> {
    let plan = || -> Result<Query> {
        let catalog = MemoryCatalogProvider::new();
        let mut schemas: HashMap<String, Arc<MemorySchemaProvider>> = HashMap::new();
        for table in script.tables() {
            let unknown = SqlError::new(ErrorKind::UnknownTable, format!("no table {}.{}", table.schema, table.name));
            let columns = (scope.table)(&table.schema, &table.name).ok_or(unknown.at(&table.span))?;
            let schema = schemas.entry(table.schema.clone()).or_default();
            let _ = schema.register_table(table.name, Arc::new(EmptyTable::new(Arc::new(lower(&columns)))));
            catalog.register_schema(&table.schema, schema.clone())?;
        }
        let catalogs = Arc::new(datafusion::catalog::MemoryCatalogProviderList::new());
        datafusion::catalog::CatalogProviderList::register_catalog(&*catalogs, "datafusion".into(), Arc::new(catalog));
        let state = SessionStateBuilder::new_from_existing(planner()).with_catalog_list(catalogs).build();
        let sql = script.statements.iter().map(ToString::to_string).collect::<String>();
        let plan = block_on(state.create_logical_plan(&sql))?
            .transform_up_with_subqueries(|node| node.map_expressions(|expr| bind(expr, scope.parameters)))?
            .data;
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| ())?;
        Ok(Query { names: plan.schema().fields().iter().map(|field| field.name().clone()).collect(), plan })
    };
    plan().map_err(|error| vec![error])
}

pub fn plan_expression(sql: &str, columns: &Schema, parameters: &BTreeMap<String, Expr>) -> Result<(Expr, DataType)> {
    let expr = planner().create_logical_expr(sql, &DFSchema::try_from(lower(columns))?)?;
    let expr = bind(expr, parameters)?.data.transform_up(|expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let field = columns.fields().iter().find(|field| field.name().to_lowercase() == column.name);
        Ok(Transformed::yes(Expr::Column(Column::new_unqualified(field.map_or(&column.name, |field| field.name())))))
    })?;
    let data_type = expr.data.get_type(&DFSchema::try_from(columns.clone())?)?;
    Ok((expr.data, data_type))
}

pub fn session_state(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionState {
    let config = config
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false);
    SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features().build()
}

fn simple_types() -> [(&'static str, DataType); 11] {
    use DataType::*;
    [
        ("string", Utf8),
        ("boolean", Boolean),
        ("tinyint", Int8),
        ("smallint", Int16),
        ("int", Int32),
        ("bigint", Int64),
        ("float", Float32),
        ("double", Float64),
        ("binary", Binary),
        ("date", Date32),
        ("timestamp", Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ]
}

pub fn parse_type(name: &str) -> Result<DataType> {
    let name = name.to_lowercase().replace(' ', "");
    let decimal = || {
        let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        Some(DataType::Decimal128(precision.parse().ok()?, scale.parse().ok()?))
    };
    let simple = simple_types().into_iter().find(|(known, _)| *known == name).map(|(_, data_type)| data_type);
    simple.or_else(decimal).ok_or_else(|| SqlError::mistyped(format!("`{name}` is not a type")))
}

pub fn type_name(data_type: &DataType) -> String {
    match (data_type, simple_types().iter().find(|(_, known)| known == data_type)) {
        (DataType::Decimal128(precision, scale), _) => format!("decimal({precision},{scale})"),
        (_, Some((name, _))) => name.to_string(),
        _ => data_type.to_string(),
    }
}

pub fn store_assignment(value: Expr, from: &DataType, to: &DataType) -> Option<Expr> {
    if from == to {
        return Some(value);
    }
    let alike = (from.is_numeric() && to.is_numeric()) || (from.is_temporal() && to.is_temporal());
    let allowed = (alike || from.is_null() || *to == DataType::Utf8) && can_cast_types(from, to);
    allowed.then(|| datafusion::logical_expr::cast(value, to.clone()))
}

pub fn cast(values: &ArrayRef, to: &DataType) -> datafusion::error::Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

#[derive(Debug, Clone)]
pub struct DatePattern(String);

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let letters = [("yyyy", "%Y"), ("mm", "%~"), ("MM", "%m"), ("%~", "%M"), ("dd", "%d"), ("HH", "%H"), ("ss", "%S")];
        Ok(Self(letters.iter().fold(pattern.replace('\'', ""), |text, (java, chrono)| text.replace(java, chrono))))
    }

    pub fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<FixedOffset>)> {
        let time = NaiveDateTime::parse_from_str(text, &self.0).ok();
        Some((time.or_else(|| NaiveDate::parse_from_str(text, &self.0).ok()?.and_hms_opt(0, 0, 0))?, None))
    }
}
