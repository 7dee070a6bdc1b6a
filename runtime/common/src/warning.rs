//! What a run left out or had to assume. Every step tells of it in this one form.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// Its kind, such as `missing-column`. Unlike the words, it does not change between releases.
    pub code: String,
    /// How many rows, keys or files it is about.
    pub count: u64,
    /// What happened, with the count. It quotes no row.
    pub what: String,
    /// One of those counted, with no `pii` value.
    pub example: Option<String>,
    /// The setting or command that bears on it.
    pub help: String,
    #[serde(skip)]
    pub is_rechecked: bool,
}

impl Warning {
    pub fn new(code: &str, count: u64, what: impl Into<String>, help: impl Into<String>) -> Self {
        Self { code: code.to_owned(), count, what: what.into(), example: None, help: help.into(), is_rechecked: false }
    }

    /// For what every look for arrivals finds again while it holds, such as a file that waits. It stands until a look
    /// no longer finds it, where any other warning stands until its table's next step.
    pub fn rechecked(self) -> Self {
        Self { is_rechecked: true, ..self }
    }

    pub fn such_as(self, example: impl Into<String>) -> Self {
        Self { example: Some(example.into()), ..self }
    }
}

/// Such as `1 key` or `2 keys`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let example = self.example.as_ref().map(|example| format!(", such as {example}")).unwrap_or_default();
        write!(out, "{}{example}; {}", self.what, self.help)
    }
}
