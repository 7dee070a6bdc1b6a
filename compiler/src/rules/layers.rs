//! `logic-in-silver`, `aggregate-reads-silver` and `deleted-rows`: what each sort of table may read, and how.

use itertools::Itertools;
use medal_plan::system::IS_DELETED;
use medal_plan::{Kind, Layer};
use medal_sql::TableUse;

use super::Subject;
use crate::diagnostic::{Code, Diagnostic};
use crate::lower::ModelDraft;
use crate::trace::{ColumnId, Flow};

/// These need only the names of the tables, and so are found even where the mapping does not compile.
pub fn placement(draft: &ModelDraft, reads: &[TableUse]) -> Vec<Diagnostic> {
    let (table, mut found) = (&draft.model.table, Vec::new());
    if table.layer == Layer::Silver {
        let message = format!("{table} puts logic in silver, which only keeps the sources' history");
        let help = format!("move it to gold/pre_{}.toml, with `kind = \"pre\"`", table.name);
        found.push(draft.document.root().get("mapping").key_error(Code::LogicInSilver, message).help(help));
    }
    if let (Some(Kind::Aggregate), Some(place)) = (draft.model.kind, &draft.sql) {
        found.extend(reads.iter().filter(|used| Layer::named(&used.schema) == Some(Layer::Silver)).map(|used| {
            let message = format!("the aggregate {table} reads silver.{}, and so defines its measures anew", used.name);
            let help = "read a fact in gold, so that each measure has one definition";
            place.error(Code::AggregateReadsSilver, Some(used.span.clone()), message).help(help)
        }));
    }
    found
}

pub fn deleted_rows(subject: &Subject, flow: &Flow) -> Vec<Diagnostic> {
    if !matches!(subject.model.kind, Some(Kind::Fact | Kind::Snapshot)) {
        return Vec::new();
    }
    let (read, scans) = (flow.read(), subject.trace.scans.iter().map(|scan| &scan.table).enumerate());
    let careless =
        scans.filter(|(_, table)| table.can_delete && !read.contains(&ColumnId::new(&table.name, IS_DELETED)));
    careless
        .unique_by(|(_, table)| &table.name)
        .map(|(scan, table)| {
            let message = format!("{} keeps its deleted rows, and this mapping counts them", table.name);
            let help =
                format!("add `and not {IS_DELETED}`, or set `deleted-rows = \"allow\"` under `[rules]` if they count");
            subject.at_scan(Code::DeletedRows, scan, message).help(help)
        })
        .collect()
}
