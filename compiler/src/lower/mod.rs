//! Turns one manifest into its part of the plan, checking all that needs no other manifest.

mod columns;
mod history;
mod mapping;
mod model;
mod origin;
mod properties;
mod secret;
mod source;
mod write;

use std::collections::{BTreeMap, HashSet};

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Expr;
use indexmap::IndexMap;
use medal_plan::{About, Expectation};

pub use columns::{check_value, time_of};
pub use model::{ModelDraft, model};
pub use source::source;

use crate::diagnostic::{Code, Diagnostic};
use crate::manifest::{At, Constant, ExpectSection};

const MAX_NAME_LENGTH: usize = 128;

/// A manifest's file name without its folders and extension.
pub fn stem(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.rsplit_once('.').map_or(file, |(stem, _)| stem)
}

/// Whether Windows keeps this name for a device.
pub fn is_device_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_port = |prefix| lower.strip_prefix(prefix).is_some_and(|rest| matches!(rest.as_bytes(), [b'0'..=b'9']));
    ["con", "prn", "aux", "nul"].contains(&lower.as_str()) || is_port("com") || is_port("lpt")
}

/// A table's name is a folder's too, on every system and store.
fn check_table_name(path: &str, found: &mut Vec<Diagnostic>) {
    let name = stem(path);
    let help = if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        "rename the file, using only the letters A to Z, digits and underscores".to_owned()
    } else if name.len() > MAX_NAME_LENGTH {
        format!("rename the file, using at most {MAX_NAME_LENGTH} characters")
    } else if is_device_name(name) {
        "rename the file: Windows cannot make a folder of this name".to_owned()
    } else {
        return;
    };
    found
        .push(Diagnostic::of_file(Code::InvalidName, path, format!("{path}: `{name}` cannot name a table")).help(help));
}

/// A duration such as `30d`, in seconds.
pub fn duration(at: At, text: &str, found: &mut Vec<Diagnostic>) -> Option<u64> {
    const THOUSAND_YEARS: u64 = 1000 * 366 * 24 * 60 * 60;
    let parsed = humantime::parse_duration(text).ok().filter(|duration| duration.subsec_nanos() == 0);
    let seconds = parsed.map(|duration| duration.as_secs()).filter(|seconds| *seconds <= THOUSAND_YEARS);
    if seconds.is_none() {
        let help = "write whole seconds or more with a unit, as in `90s`, `15m`, `26h` or `30d`, up to 1,000 years";
        found.push(at.invalid(format!("`{text}` is not a duration"), help));
    }
    seconds
}

fn about(
    root: At,
    description: &Option<String>,
    owner: &Option<String>,
    properties: &IndexMap<String, Constant>,
    found: &mut Vec<Diagnostic>,
) -> About {
    properties::check(root.get("properties"), properties, found);
    About {
        manifest: root.file.name().to_owned(),
        description: description.clone(),
        owner: owner.clone(),
        properties: properties.iter().map(|(name, value)| (name.clone(), value.0.text.clone())).collect(),
    }
}

/// Reports each of these keys that is written where it has no meaning.
fn misplaced(section: At, keys: &[&str], belongs: &str, found: &mut Vec<Diagnostic>) {
    for key in keys.iter().filter(|key| section.get(key).written) {
        let error = section.get(key).key_error(Code::MisplacedKey, format!("`{key}` has no meaning here"));
        found.push(error.help(format!("remove it: it is only for {belongs}")));
    }
}

/// Reports a key that is not written, though others make it necessary.
fn require(section: At, key: &str, needed_by: &str, example: &str, found: &mut Vec<Diagnostic>) {
    if !section.get(key).written {
        found
            .push(section.error(Code::MissingKey, format!("{needed_by} needs `{key}`")).help(format!("add {example}")));
    }
}

/// What a condition on one row can use. The columns are missing where a mistake among them was reported.
struct RowScope<'a> {
    columns: Option<&'a Schema>,
    parameters: &'a BTreeMap<String, Expr>,
}

impl RowScope<'_> {
    fn check_condition(&self, at: At, sql: &str, found: &mut Vec<Diagnostic>) {
        let Some(columns) = self.columns else { return };
        match medal_sql::plan_expression(sql, columns, self.parameters) {
            Ok((_, DataType::Boolean)) => {}
            Ok((_, other)) => {
                let message = format!("this must be true or false, and is of type {}", medal_sql::type_name(&other));
                found
                    .push(at.error(Code::TypeMismatch, message).help("compare it with something, as in `AMOUNT >= 0`"));
            }
            Err(error) => found.push(at.sql().diagnose(error)),
        }
    }

    fn expectations(&self, root: At, sections: &[ExpectSection], found: &mut Vec<Diagnostic>) -> Vec<Expectation> {
        let (mut names, mut expectations) = (HashSet::new(), Vec::new());
        for (index, section) in sections.iter().enumerate() {
            let at = root.get("expect").item(index);
            let (Some(name), Some(check)) = (&section.name, &section.check) else { continue };
            if !names.insert(name) {
                let twice = at.get("name").error(Code::DuplicateName, format!("two expectations are named `{name}`"));
                found.push(twice.help("runs count broken rows by name: rename one"));
            }
            self.check_condition(at.get("check"), check, found);
            let action = section.action.unwrap_or_default();
            expectations.push(Expectation { name: name.clone(), check: check.clone(), action });
        }
        expectations
    }
}
