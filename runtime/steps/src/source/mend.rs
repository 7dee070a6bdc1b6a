//! Corrects what earlier releases recorded of an arrival.

use chrono::{DateTime, TimeDelta, Utc};
use medal_common::Warning;
use medal_plan::{FilePattern, Origin, Source};

use crate::arrival::Arrival;

/// Bronze holds each arrival's time and path columns, so this is only for a run that derives bronze again.
pub(super) fn mend(source: &Source, arrivals: &mut [Arrival], warnings: &mut Vec<Warning>) {
    warnings.extend(put_pulls_in_order(arrivals));
    warnings.extend(read_paths_again(source, arrivals));
}

/// Pulls were once dated by `--at` alone. Their ids tell the order in which they were made.
fn put_pulls_in_order(arrivals: &mut [Arrival]) -> Option<Warning> {
    let (mut latest, mut moved) = (None::<DateTime<Utc>>, Vec::new());
    for arrival in arrivals.iter_mut().filter(|arrival| arrival.orders_pulls()) {
        let is_pull = arrival.stamp.is_none();
        if let Some(latest) = latest.filter(|latest| is_pull && arrival.as_of <= *latest) {
            arrival.as_of = latest + TimeDelta::seconds(1);
            moved.push(format!("{}, now at {}", arrival.path, arrival.as_of.naive_utc()));
        }
        latest = latest.max(Some(arrival.as_of));
    }
    let what = format!("{} of the earlier pulls had no later time than the one before, and now do", moved.len());
    let help = "silver's history is repaired to match, and `medal arrivals` shows the times";
    Some(Warning::new("pulls-reordered", moved.len() as u64, what, help).such_as(moved.first()?))
}

/// The value in a partition folder's name was once kept with its escapes.
fn read_paths_again(source: &Source, arrivals: &mut [Arrival]) -> Option<Warning> {
    let Origin::Files(files) = &source.origin else { return None };
    let pattern = FilePattern::new(&files.pattern, source.columns.iter().map(|column| column.name.as_str())).ok()?;
    let mut changed = Vec::new();
    for arrival in arrivals {
        let name = arrival.path.strip_prefix(pattern.folder());
        let Some(matched) = name.and_then(|name| pattern.matches(name).ok()?) else { continue };
        for (column, value) in &mut arrival.contents.path_columns {
            let is_escaped = value.contains('%') || value.starts_with("__HIVE_");
            if let Some(decoded) = matched.columns.get(column).filter(|decoded| is_escaped && *decoded != value) {
                value.clone_from(decoded);
                changed.push(arrival.path.clone());
            }
        }
    }
    let what = format!("{} of the values that earlier paths gave had escapes, and are now decoded", changed.len());
    let help = "check any mapping that compares with the escaped text";
    Some(Warning::new("paths-decoded", changed.len() as u64, what, help).such_as(changed.first()?))
}
