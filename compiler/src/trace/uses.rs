//! A trace reduced to which columns feed which, and how.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use datafusion::common::ScalarValue;
use medal_plan::{Mapping, Model, TableName};

use super::term::hash_of;
use super::{Shape, TermId, Trace, Value};

/// A column, spelled as declared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId {
    pub table: TableName,
    pub column: String,
}

impl ColumnId {
    pub fn new(table: &TableName, column: &str) -> Self {
        Self { table: table.clone(), column: column.to_owned() }
    }
}

impl fmt::Display for ColumnId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.table, self.column)
    }
}

/// What a column does for another column, or for a table's rows. Along a path, the later in this list prevails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Copy,
    Transform,
    Aggregate,
    /// It chooses between values, as in a `case`.
    Condition,
    /// It partitions or orders a window.
    Window,
    /// It is the key of a dimension, and decides whether a fact points at the unknown row.
    Reference,
    Filter,
    Join,
    Group,
    Sort,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Transform => "transform",
            Self::Aggregate => "aggregate",
            Self::Condition => "condition",
            Self::Window => "window",
            Self::Reference => "reference",
            Self::Filter => "filter",
            Self::Join => "join",
            Self::Group => "group",
            Self::Sort => "sort",
        }
    }
}

pub type Uses = BTreeMap<ColumnId, BTreeSet<Role>>;

/// Where a model's columns and rows come from.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// In the order of the model's columns.
    pub columns: Vec<ColumnFlow>,
    /// The columns that decide which rows there are.
    pub rows: Uses,
    /// Equal for two mappings that pick the same rows.
    pub row_logic: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnFlow {
    pub uses: Uses,
    /// The columns whose values can be read back from this one.
    pub reveals: BTreeSet<ColumnId>,
    /// Equal for two mappings that compute this column alike.
    pub definition: TermId,
}

impl Flow {
    /// `outputs` holds the value of each of the model's columns.
    pub fn of(trace: &Trace, outputs: &[&Value]) -> Self {
        let mut rows = Uses::new();
        trace.conditions.iter().for_each(|condition| collect(trace, &condition.value, condition.role, &mut rows));
        let column = |value: &&Value| {
            let mut uses = Uses::new();
            collect(trace, value, Role::Copy, &mut uses);
            ColumnFlow { uses, reveals: revealed(trace, value), definition: value.id }
        };
        Self { columns: outputs.iter().map(column).collect(), rows, row_logic: trace.rows }
    }

    /// The flow of a table kept by hand, whose rows are known by their keys.
    pub fn of_rows(model: &Model) -> Self {
        let Mapping::Rows(rows) = &model.mapping else { return Self::default() };
        let index = |name: &String| model.columns.iter().position(|column| column.name == *name);
        let key: Vec<usize> = match model.key.as_slice() {
            [] => (0..model.columns.len()).collect(),
            key => key.iter().filter_map(index).collect(),
        };
        let digest = |indices: &[usize]| {
            let each = rows.iter().map(|row| hash_of(indices.iter().map(|index| row.get(*index)).collect::<Vec<_>>()));
            each.fold(0, u64::wrapping_add)
        };
        let column = |index| ColumnFlow { definition: digest(&[&key[..], &[index]].concat()), ..ColumnFlow::default() };
        Self { columns: (0..model.columns.len()).map(column).collect(), rows: Uses::new(), row_logic: digest(&key) }
    }

    /// Every column that decides a value or a row.
    pub fn read(&self) -> BTreeSet<&ColumnId> {
        self.columns.iter().flat_map(|column| column.uses.keys()).chain(self.rows.keys()).collect()
    }
}

fn column_id(trace: &Trace, value: &Value) -> Option<ColumnId> {
    trace.column(value).map(|(scan, name)| ColumnId::new(&trace.scans[scan].table.name, name))
}

fn collect(trace: &Trace, value: &Value, role: Role, uses: &mut Uses) {
    let (mut seen, mut waiting) = (HashSet::new(), vec![(value, role)]);
    while let Some((value, role)) = waiting.pop() {
        if !seen.insert((value.id, role)) {
            continue;
        }
        if let Some(column) = column_id(trace, value) {
            uses.entry(column).or_default().insert(role);
        }
        let step = |index: usize| match value.shape {
            Shape::Either | Shape::Padded => Role::Copy,
            Shape::Case if index.is_multiple_of(2) && index + 1 < value.args.len() => Role::Condition,
            Shape::Aggregate { values, .. } if index >= values => Role::Condition,
            Shape::Aggregate { .. } => Role::Aggregate,
            Shape::Window { values, .. } if index >= values => Role::Window,
            _ => Role::Transform,
        };
        waiting.extend(value.args.iter().enumerate().map(|(index, arg)| (arg, role.max(step(index)))));
    }
}

fn revealed(trace: &Trace, value: &Value) -> BTreeSet<ColumnId> {
    let mut columns = BTreeSet::new();
    value.walk(|value| {
        columns.extend(column_id(trace, value));
        if conceals(value) { Vec::new() } else { value.results() }
    });
    columns
}

/// Hashes, masks, counts, statistics and yes-or-no answers.
fn conceals(value: &Value) -> bool {
    const FUNCTIONS: [&str; 22] = [
        "sha",
        "sha1",
        "sha2",
        "md5",
        "hash",
        "xxhash64",
        "crc32",
        "mask",
        "aes_encrypt",
        "length",
        "char_length",
        "size",
        "instr",
        "locate",
        "position",
        "in",
        "like",
        "rlike",
        "contains",
        "startswith",
        "endswith",
        "exists",
    ];
    const AGGREGATES: [&str; 9] =
        ["count", "count_if", "approx_count_distinct", "sum", "avg", "stddev", "stddev_pop", "variance", "var_pop"];
    match &value.shape {
        Shape::Call(name) => FUNCTIONS.contains(&name.as_str()) || is_masked_by_hand(name, &value.args),
        Shape::Aggregate { name, .. } | Shape::Window { name, .. } => AGGREGATES.contains(&name.as_str()),
        Shape::Operator(operator) => operator.is_logic_operator() || operator.negate().is_some(),
        Shape::Not | Shape::IsNull => true,
        _ => false,
    }
}

/// `concat(left(email, 1), '***')`, `lpad(right(iban, 4), 18, '*')` or `regexp_replace(phone, '[0-9]', 'X')`.
fn is_masked_by_hand(function: &str, args: &[Value]) -> bool {
    fn text(value: &Value) -> Option<&str> {
        match &value.uncast().shape {
            Shape::Literal(ScalarValue::Utf8(text)) => text.as_deref(),
            Shape::Call(name) if name == "repeat" => text(value.uncast().args.first()?),
            _ => None,
        }
    }
    fn is_mask(value: &Value) -> bool {
        let is_nested = matches!(&value.shape, Shape::Call(name) if name == "concat") && value.args.iter().any(is_mask);
        let hides = |text: &str| {
            text.contains(['*', '•']) || matches!(text, "x" | "X" | "#") || text.to_lowercase().contains("xx")
        };
        is_nested || text(value).is_some_and(hides)
    }
    fn is_part(value: &Value) -> bool {
        const PARTS: [&str; 6] = ["left", "right", "substr", "substring", "substring_index", "split_part"];
        match &value.uncast().shape {
            Shape::Call(name) if name == "concat" => value.uncast().args.iter().all(is_part),
            Shape::Call(name) if PARTS.contains(&name.as_str()) => true,
            _ => text(value).is_some() || value.leaves().is_empty(),
        }
    }
    match function {
        "regexp_replace" => args.get(2).is_some_and(is_mask),
        "overlay" => args.get(1).is_some_and(is_mask),
        "lpad" | "rpad" => args.first().is_some_and(is_part) && args.get(2).is_some_and(is_mask),
        "concat" | "concat_ws" => args.iter().any(is_mask) && args.iter().all(is_part),
        _ => false,
    }
}
