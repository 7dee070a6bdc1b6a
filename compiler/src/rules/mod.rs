//! The rules that keep the layers apart and the numbers right. Each has a level that a project or manifest can set.

use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::manifest::{Level, RulesSection};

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
