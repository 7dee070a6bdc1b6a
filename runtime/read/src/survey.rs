//! What only the whole file can tell. The file is read a second time for it, and only if a piece asks.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::columns::{Untyped, Values};
use crate::format::File;
use crate::rules::Rules;
use crate::totals;
use crate::typing::Habits;

pub struct Survey {
    file: Option<(File, Arc<Rules>)>,
    /// For each declared column that the file has, how it is written.
    columns: OnceLock<Vec<Option<Habits>>>,
    totals: OnceLock<HashSet<i64>>,
}

impl Survey {
    pub fn of(file: File, rules: Arc<Rules>) -> Self {
        Self { file: Some((file, rules)), columns: OnceLock::new(), totals: OnceLock::new() }
    }

    pub fn none() -> Self {
        Self { file: None, columns: OnceLock::new(), totals: OnceLock::new() }
    }

    /// `None` if no record has the declared column.
    pub fn habits(&self, declared: usize) -> Option<Habits> {
        let (file, rules) = self.file.as_ref()?;
        self.columns.get_or_init(|| survey(file, rules))[declared]
    }

    /// Whether the record with this number holds the sum of others.
    pub fn adds_up(&self, row: i64) -> bool {
        let Some((file, rules)) = &self.file else { return false };
        self.totals
            .get_or_init(|| totals::that_add_up(pieces(file, rules), rules, &|column| self.habits(column)))
            .contains(&row)
    }
}

/// Errors are passed over: the first reading meets the same ones, and reports them.
fn pieces<'a>(file: &File, rules: &'a Arc<Rules>) -> impl Iterator<Item = Untyped> + use<'a> {
    let chunks = file.chunks(rules).into_iter().flatten().map_while(Result::ok);
    chunks.filter_map(|chunk| chunk.columns(rules).ok())
}

fn survey(file: &File, rules: &Arc<Rules>) -> Vec<Option<Habits>> {
    let mut habits = vec![None; rules.declared.len()];
    for column in pieces(file, rules).flat_map(|untyped| untyped.columns) {
        let Some(index) = column.heading.declared else { continue };
        let habits: &mut Habits = habits[index].get_or_insert_default();
        match column.values {
            Values::Text(cells) => habits.observe(&cells, &rules.declared[index].data_type),
            Values::Typed(values) => habits.observe_array(&values, &rules.declared[index].data_type),
        }
    }
    habits
}
