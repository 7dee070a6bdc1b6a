//! Drafted manifests as TOML.

use medal_plan::system;
use medal_runtime::draft::{Draft, DraftColumn};
use toml::Value;

/// Parts of the names of columns that tend to hold personal data.
const PERSONAL: [&str; 10] =
    ["email", "phone", "mobile", "birth", "ssn", "iban", "passport", "firstname", "lastname", "surname"];

pub struct SourceDraft {
    pub name: String,
    /// The keys of `[source]` that say where it is.
    pub origin: Vec<(&'static str, String)>,
    pub draft: Draft,
    pub is_from_samples: bool,
}

/// A name that every system can give a file and a table.
pub fn table_name(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    match name.trim_matches('_') {
        "" => "source".to_owned(),
        name if medal_compiler::is_device_name(name) => format!("{name}_source"),
        name => name.to_owned(),
    }
}

fn entry(key: &str, value: impl std::fmt::Display, guess: Option<&str>) -> String {
    let is_bare = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // A JSON string is a TOML one too, and never spans lines, which a key may not.
    let key = if is_bare { key.to_owned() } else { serde_json::Value::from(key).to_string() };
    format!("{key} = {value}{}\n", guess.map_or(String::new(), |why| format!("  # guess: {why}")))
}

fn is_personal(column: &DraftColumn) -> bool {
    let name = column.name.to_lowercase().replace(['_', '-', ' '], "");
    PERSONAL.iter().any(|part| name.contains(part))
}

fn declaration(column: &DraftColumn) -> String {
    let data_type = Value::from(format!("{}{}", column.data_type, if column.is_required { " not null" } else { "" }));
    let format = column.format.as_deref().map(|format| format!(", format = {}", Value::from(format)));
    let more: String = format.into_iter().chain(is_personal(column).then(|| ", pii = true".to_owned())).collect();
    let value = if more.is_empty() { data_type.to_string() } else { format!("{{ type = {data_type}{more} }}") };
    let guesses: Vec<_> = column.doubt.into_iter().chain(is_personal(column).then_some("pii, by its name")).collect();
    entry(&column.name, value, Some(guesses.join("; ").as_str()).filter(|why| !why.is_empty()))
}

impl SourceDraft {
    /// Its files, or its table.
    pub fn what(&self) -> &str {
        self.origin.iter().find(|(key, _)| ["files", "table"].contains(key)).map_or("", |(_, value)| value)
    }

    pub fn has_guesses(&self) -> bool {
        self.is_from_samples || self.draft.key.is_empty() || self.draft.columns.iter().any(is_personal)
    }

    pub fn to_toml(&self) -> String {
        let (reserved, columns): (Vec<_>, Vec<_>) =
            self.draft.columns.iter().partition(|column| system::is_reserved(&column.name));
        let (mut key, mut key_guess) =
            (self.draft.key.clone(), self.is_from_samples.then_some("unique in the newest sample"));
        if key.is_empty() && !self.is_from_samples {
            let is_simple = |column: &&&DraftColumn| !column.data_type.contains('<');
            key = columns.iter().filter(is_simple).map(|column| column.name.clone()).collect();
            key_guess = Some("the table has no primary key");
        }
        let load = match (self.is_from_samples, key.is_empty()) {
            (_, true) => entry("load", "\"append\"", Some("no key was found")),
            (true, _) => entry("load", "\"full\"", Some("write \"changes\" if a file holds only what changed")),
            (false, _) => entry("load", "\"full\"", None),
        };
        let mut text = String::from("[source]\n");
        text.extend(self.origin.iter().map(|(key, value)| entry(key, Value::from(value.as_str()), None)).chain([load]));
        text.extend(self.draft.has_decimal_comma.then(|| entry("decimal", "\",\"", Some("from the values"))));
        if !reserved.is_empty() {
            let names: Vec<&str> = reserved.iter().map(|column| column.name.as_str()).collect();
            text += &format!(
                "\n[bronze]\n{}",
                entry("drop", Value::from(names), Some("medal keeps these names for itself"))
            );
        }
        text += "\n[bronze.columns]\n";
        text.extend(columns.into_iter().map(declaration));
        if key.is_empty() { text } else { format!("{text}\n[silver]\n{}", entry("key", Value::from(key), key_guess)) }
    }
}

pub fn schema(columns: &[(String, String)]) -> String {
    let entries = columns.iter().map(|(name, data_type)| entry(name, Value::from(data_type.as_str()), None));
    format!("[schema]\n{}", entries.collect::<String>())
}

/// The manifest with the schema before its mapping. `None` if it has one.
pub fn with_schema(manifest: &str, schema: &str) -> Option<String> {
    let parsed = |text: &str| text.trim_start_matches('\u{feff}').parse::<toml::Table>().ok();
    let before = parsed(manifest).filter(|keys| !keys.contains_key("schema"))?;
    let schema =
        if manifest.contains("\r\n") { format!("{schema}\n").replace('\n', "\r\n") } else { format!("{schema}\n") };
    // The header may also stand in a comment or a string, so each place is tried.
    let indices = manifest.match_indices("[mapping]").map(|(index, _)| manifest.split_at(index));
    let tried = indices.map(|(start, rest)| format!("{start}{schema}{rest}")).chain([format!("{manifest}\n{schema}")]);
    tried
        .into_iter()
        .find(|text| parsed(text).is_some_and(|mut after| after.remove("schema").is_some() && after == before))
}
