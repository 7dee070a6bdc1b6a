//! The rules that keep the layers apart and the numbers right. Each has a level that a project or manifest can set.

mod half_open;
mod keys;
mod layers;
mod privacy;
mod window;

use std::ops::Range;

use medal_plan::{Mapping, Model};
use medal_sql::TableUse;

pub use keys::natural_key;
pub use layers::placement;
pub use privacy::{exposures, inherit_marks, personal_columns};

use crate::check::table_of;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::manifest::{Level, RulesSection, SqlPlace};
use crate::outline;
use crate::trace::{Flow, Scan, Trace, Value};

/// Whether a level can be set for this code. The others are always errors.
pub fn is_rule(code: Code) -> bool {
    code >= Code::LogicInSilver
}

#[derive(Clone, Copy)]
pub struct Levels {
    pub manifest: RulesSection,
    pub project: RulesSection,
}

impl Levels {
    fn of(&self, code: Code) -> Level {
        let set = |rules: &RulesSection| match code {
            Code::LogicInSilver => rules.logic_in_silver,
            Code::AggregateReadsSilver => rules.aggregate_reads_silver,
            Code::ConsumerOutsideGold => rules.consumer_outside_gold,
            Code::MissingWindow => rules.missing_window,
            Code::ClosedWindow => rules.closed_window,
            Code::PiiExposed => rules.pii_exposed,
            Code::DeletedRows => rules.deleted_rows,
            Code::AmbiguousHash => rules.ambiguous_hash,
            Code::FanOut => rules.fan_out,
            _ => None,
        };
        let only_warns = matches!(code, Code::DeletedRows | Code::AmbiguousHash | Code::FanOut);
        set(&self.manifest).or(set(&self.project)).unwrap_or(if only_warns { Level::Warn } else { Level::Deny })
    }

    pub fn report(&self, finding: Diagnostic, found: &mut Vec<Diagnostic>) {
        match self.of(finding.code) {
            Level::Allow => {}
            Level::Warn => found.push(Diagnostic { severity: Severity::Warning, ..finding }),
            Level::Deny => found.push(finding),
        }
    }
}

/// A mapping that compiles, as the rules see it.
pub struct Subject<'a> {
    pub model: &'a Model,
    pub place: &'a SqlPlace,
    pub reads: &'a [TableUse],
    pub trace: &'a Trace,
    /// The value of each of the model's columns.
    pub outputs: &'a [&'a Value],
}

impl Subject<'_> {
    /// All that the rules find in this mapping alone.
    pub fn findings(&self, flow: &Flow) -> Vec<Diagnostic> {
        [window::check(self), layers::deleted_rows(self, flow), keys::ambiguous_hash(self), keys::fan_out(self)]
            .concat()
    }

    fn key(&self) -> impl Iterator<Item = (&str, &Value)> {
        let columns = self.model.columns.iter().zip(self.outputs);
        columns
            .filter(|(column, _)| self.model.key.contains(&column.name))
            .map(|(column, value)| (column.name.as_str(), *value))
    }

    /// Where the SQL names a scan's table. Among several such places, the scan's order decides.
    fn use_of(&self, index: usize) -> Option<&TableUse> {
        let scan = &self.trace.scans[index];
        let uses: Vec<&TableUse> =
            self.reads.iter().filter(|used| table_of(used).as_ref() == Some(&scan.table.name)).collect();
        let nth = self.trace.scans[..index].iter().filter(|earlier| earlier.table.name == scan.table.name).count();
        uses.get(nth).or(uses.first()).copied()
    }

    fn at_scan(&self, code: Code, scan: usize, message: String) -> Diagnostic {
        self.place.error(code, self.use_of(scan).map(|used| used.span.clone()), message)
    }

    fn sql(&self) -> Option<&str> {
        if let Mapping::Sql(sql) = &self.model.mapping { Some(sql) } else { None }
    }

    fn place_of(&self, column: &str) -> Option<Range<usize>> {
        outline::place_of(self.sql()?, column)
    }

    /// What goes before the name of a scan's column, such as `c.`.
    fn qualifier(&self, scan: usize) -> String {
        let Scan { table, aliases } = &self.trace.scans[scan];
        let name = aliases.first().or((self.trace.scans.len() > 1).then_some(&table.name.name));
        name.map_or(String::new(), |name| format!("{name}."))
    }
}
