//! An expression with every alias, view and subquery resolved down to the tables' columns.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Deref, Range};
use std::rc::Rc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;

/// Equal for terms that compute the same thing, in one run of the program.
pub type TermId = u64;

#[derive(Debug)]
pub struct Term {
    pub id: TermId,
    pub shape: Shape,
    pub args: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Shape {
    /// A field of one of the trace's scans.
    Column {
        scan: usize,
        field: usize,
    },
    Literal(ScalarValue),
    Operator(Operator),
    Not,
    IsNull,
    /// Conditions and results by turns, then the result if no condition holds.
    Case,
    /// A function, a cast or a parameter.
    Call(String),
    /// The first `values` arguments are aggregated, and the rest filter or order them.
    Aggregate {
        name: String,
        values: usize,
    },
    /// The first `values` arguments are read, the next `partitions` partition them, and the rest order them.
    Window {
        name: String,
        values: usize,
        partitions: usize,
    },
    /// One of its arguments: the sides of a union, or the rows of `values`.
    Either,
    /// One element of its argument.
    Element,
    /// Its argument, or null where an outer join found no row.
    Padded,
}

/// One use of a term.
#[derive(Clone, Debug)]
pub struct Value {
    term: Rc<Term>,
    pub nullable: bool,
    /// The bytes of the SQL that name it, if it is a column.
    pub span: Option<Range<usize>>,
}

impl Deref for Value {
    type Target = Term;

    fn deref(&self) -> &Term {
        &self.term
    }
}

pub fn hash_of(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl Value {
    /// `detail` is whatever else tells this term from one of the same shape and arguments.
    pub fn new(shape: Shape, args: Vec<Value>, detail: impl Hash) -> Self {
        let ids: Vec<TermId> = args.iter().map(|arg| arg.id).collect();
        let id = match shape {
            Shape::Column { .. } => hash_of(detail),
            _ => hash_of((&shape, ids, detail)),
        };
        let term = Term { id, shape, args };
        Self { nullable: term.can_be_null(), term: Rc::new(term), span: None }
    }

    pub fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    /// Visits each distinct term once, and goes on into the arguments that `visit` returns.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Value) -> Vec<&'a Value>) {
        let (mut seen, mut waiting) = (HashSet::new(), vec![self]);
        while let Some(value) = waiting.pop() {
            if seen.insert(value.id) {
                waiting.extend(visit(value).into_iter().rev());
            }
        }
    }

    /// The columns, aggregates, windows and elements that this is computed from, row by row.
    pub fn leaves(&self) -> Vec<&Value> {
        let mut leaves = Vec::new();
        self.walk(|value| match value.shape {
            Shape::Column { .. } | Shape::Aggregate { .. } | Shape::Window { .. } | Shape::Element => {
                leaves.push(value);
                Vec::new()
            }
            _ => value.args.iter().collect(),
        });
        leaves
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(&self) -> Vec<&Value> {
        let mut conjuncts = Vec::new();
        self.walk(|value| match value.shape {
            Shape::Operator(Operator::And) | Shape::Padded => value.args.iter().collect(),
            _ => {
                conjuncts.push(value);
                Vec::new()
            }
        });
        conjuncts
    }

    /// The value under any casts.
    pub fn uncast(&self) -> &Value {
        match (&self.shape, self.args.first()) {
            (Shape::Call(name), Some(value)) if name == "cast" => value.uncast(),
            (Shape::Padded, Some(value)) => value.uncast(),
            _ => self,
        }
    }

    /// Its value, if it is a whole number that is written out.
    pub fn integer(&self) -> Option<i64> {
        match self.uncast().shape {
            Shape::Literal(ScalarValue::Int32(number)) => number.map(i64::from),
            Shape::Literal(ScalarValue::Int64(number)) => number,
            _ => None,
        }
    }
}

impl Term {
    /// The arguments that can become this term's value, without those that only choose among them.
    pub fn results(&self) -> Vec<&Value> {
        match self.shape {
            Shape::Case => self.args.iter().skip(1).step_by(2).chain(self.args.last()).collect(),
            Shape::Aggregate { values, .. } | Shape::Window { values, .. } => self.args.iter().take(values).collect(),
            _ => self.args.iter().collect(),
        }
    }

    fn can_be_null(&self) -> bool {
        match &self.shape {
            Shape::Literal(value) => value.is_null(),
            Shape::IsNull => false,
            Shape::Padded => true,
            Shape::Call(name) if name == "concat_ws" => false,
            Shape::Aggregate { name, .. } if name == "count" => false,
            Shape::Window { name, .. } if ["lag", "lead", "nth_value"].contains(&name.as_str()) => true,
            Shape::Case => self.case_can_be_null(),
            _ => self.results().iter().any(|value| value.nullable),
        }
    }

    /// `coalesce(x, y)` is a case that gives `x` only where it is not null.
    fn case_can_be_null(&self) -> bool {
        fn tested(test: &Value) -> Option<TermId> {
            (test.shape == Shape::IsNull).then(|| test.args[0].uncast().id)
        }
        let mut ruled_out = Vec::new();
        for branch in self.args.chunks(2) {
            let (condition, result) = (&branch[0], &branch[branch.len() - 1]);
            let proved = (condition.shape == Shape::Not).then(|| tested(&condition.args[0])).flatten();
            let id = result.uncast().id;
            if result.nullable && proved != Some(id) && !ruled_out.contains(&id) {
                return true;
            }
            ruled_out.extend(tested(condition));
        }
        false
    }
}
