//! A table's `[properties]`.

use indexmap::IndexMap;
use medal_plan::properties::{CHANGE_FEED, DELETION_VECTORS, RETENTIONS, is_change_feed_column, retention};

use crate::diagnostic::{Code, Diagnostic};
use crate::manifest::{At, Constant};

type Properties = IndexMap<String, Constant>;

/// Those that medal honours, and hints to other writers. Any other may promise readers a feature that a table lacks.
const DELTA_PROPERTIES: [&str; 11] = [
    CHANGE_FEED,
    DELETION_VECTORS,
    RETENTIONS[0],
    RETENTIONS[1],
    "delta.checkpointInterval",
    "delta.dataSkippingNumIndexedCols",
    "delta.dataSkippingStatsColumns",
    "delta.autoOptimize.autoCompact",
    "delta.autoOptimize.optimizeWrite",
    "delta.parquet.vorder.enabled",
    "delta.targetFileSize",
];

pub fn check(section: At, properties: &Properties, found: &mut Vec<Diagnostic>) {
    for (name, value) in properties {
        let (at, text) = (section.get(name), value.0.text.as_str());
        if name.starts_with("medal.") {
            let reserved = at.key_error(Code::InvalidName, format!("`{name}` is reserved"));
            found.push(reserved.help("medal keeps its own state under `medal.`: choose another prefix"));
        } else if name.to_lowercase().starts_with("delta.") && !DELTA_PROPERTIES.contains(&name.as_str()) {
            let error = at.key_error(Code::InvalidName, format!("medal does not write tables as `{name}` asks"));
            found.push(error.help(format!("the Delta properties that it takes are {}", DELTA_PROPERTIES.join(", "))));
        } else if [CHANGE_FEED, DELETION_VECTORS].contains(&name.as_str()) && !["true", "false"].contains(&text) {
            found.push(at.invalid(format!("`{name}` is a switch"), "write true or false"));
        } else if RETENTIONS.contains(&name.as_str()) && retention(text).is_none() {
            let help = "write numbers of weeks, days, hours, minutes or seconds, as in `interval 90 days`: \
                        Delta takes no months or years";
            found
                .push(at.invalid(format!("`{name}` is a length of time, and Delta cannot read `{text}` as one"), help));
        }
    }
}

/// Reports the columns under `section` whose names the table's change data feed needs.
pub fn check_change_feed<'a>(
    section: At,
    columns: impl Iterator<Item = &'a String>,
    properties: &Properties,
    found: &mut Vec<Diagnostic>,
) {
    let has_feed = properties.get(CHANGE_FEED).is_some_and(|value| value.0.text == "true");
    for name in columns.filter(|name| has_feed && is_change_feed_column(name)) {
        let message = format!("a change data feed adds a column `{name}` itself");
        let help = format!("rename or drop the column, or remove `{CHANGE_FEED}`");
        found.push(section.get(name).key_error(Code::InvalidName, message).help(help));
    }
}
