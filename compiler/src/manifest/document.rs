//! A TOML file as a tree that remembers where each key and value stands.

use std::ops::Range;

use indexmap::IndexMap;
use medal_sql::{ErrorKind, SqlError};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Code, Diagnostic, SourceFile};

#[derive(Debug)]
pub struct Document {
    pub file: SourceFile,
    root: Node,
}

#[derive(Debug)]
pub struct Node {
    key: Range<usize>,
    span: Range<usize>,
    pub value: Raw,
}

#[derive(Debug)]
pub enum Raw {
    Text(String),
    Integer(i64),
    /// As written, so that `0.1` can become an exact decimal.
    Float(String),
    Boolean(bool),
    Time(toml::value::Datetime),
    List(Vec<Node>),
    Table(IndexMap<String, Node>),
}

impl Document {
    pub fn parse(file: SourceFile) -> Result<Self, Diagnostic> {
        let table = DeTable::parse(file.inner()).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let after_backslash = file.inner().get(..span.start).is_some_and(|before| before.ends_with('\\'));
            Diagnostic::new(Code::TomlSyntax, &file, span, error.message()).help(if after_backslash {
                "TOML reads a backslash between double quotes as an escape: use '…' or '''…''' around this text"
            } else {
                "a manifest is TOML: text goes in quotes, and each key and [table] is written once"
            })
        })?;
        let mut root = Node::new(0..0, Spanned::new(0..0, DeValue::Table(table.into_inner())));
        if let Raw::Table(keys) = &mut root.value
            && let Some(properties) = keys.get_mut("properties")
        {
            properties.join_dotted_keys();
        }
        Ok(Self { file, root })
    }

    pub fn root(&self) -> At<'_> {
        At { file: &self.file, node: &self.root, written: true }
    }
}

impl Node {
    fn new(key: Range<usize>, value: Spanned<DeValue>) -> Self {
        let span = value.span();
        let value = match value.into_inner() {
            DeValue::String(text) => Raw::Text(text.into_owned()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| Raw::Float(number.to_string()), Raw::Integer),
            DeValue::Float(number) => Raw::Float(number.to_string()),
            DeValue::Boolean(value) => Raw::Boolean(value),
            DeValue::Datetime(time) => Raw::Time(time),
            DeValue::Array(items) => Raw::List(items.into_iter().map(|item| Self::new(item.span(), item)).collect()),
            DeValue::Table(entries) => Raw::Table(
                entries
                    .into_iter()
                    .map(|(key, value)| (key.get_ref().to_string(), Self::new(key.span(), value)))
                    .collect(),
            ),
        };
        Self { key, span, value }
    }

    /// To TOML, `delta.appendOnly = true` is a table inside a table. To a user it is one property.
    fn join_dotted_keys(&mut self) {
        let Raw::Table(entries) = &mut self.value else { return };
        for (key, mut node) in std::mem::take(entries) {
            node.join_dotted_keys();
            match node.value {
                Raw::Table(inner) => {
                    entries.extend(inner.into_iter().map(|(rest, node)| (format!("{key}.{rest}"), node)))
                }
                _ => drop(entries.insert(key, node)),
            }
        }
    }
}

/// A place in a document. Asking for a key that is not written gives the nearest place that is.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub file: &'a SourceFile,
    node: &'a Node,
    pub written: bool,
}

impl<'a> At<'a> {
    pub fn value(self) -> &'a Raw {
        &self.node.value
    }

    fn step(self, child: Option<&'a Node>) -> Self {
        match child.filter(|_| self.written) {
            Some(node) => Self { node, ..self },
            None => Self { written: false, ..self },
        }
    }

    pub fn get(self, key: &str) -> Self {
        self.step(if let Raw::Table(entries) = self.value() { entries.get(key) } else { None })
    }

    pub fn item(self, index: usize) -> Self {
        self.step(if let Raw::List(items) = self.value() { items.get(index) } else { None })
    }

    /// How many keys or items are written here.
    pub fn count(self) -> usize {
        match self.value() {
            Raw::Table(entries) if self.written => entries.len(),
            Raw::List(items) if self.written => items.len(),
            _ => 0,
        }
    }

    pub fn span(self) -> Range<usize> {
        self.node.span.clone()
    }

    pub fn error(self, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(code, self.file, self.span(), message)
    }

    pub fn key_error(self, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(code, self.file, self.node.key.clone(), message)
    }

    pub fn invalid(self, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        self.error(Code::InvalidValue, message).help(help)
    }

    /// The SQL that is this string.
    pub fn sql(self) -> SqlPlace {
        SqlPlace { file: self.file.clone(), string: Some(self.span()) }
    }
}

/// Where some SQL is written: in a TOML string, or in a file of its own.
#[derive(Clone, Debug)]
pub struct SqlPlace {
    file: SourceFile,
    string: Option<Range<usize>>,
}

impl SqlPlace {
    pub fn whole(file: SourceFile) -> Self {
        Self { file, string: None }
    }

    /// A finding at these bytes of the SQL, or else at its start.
    pub fn error(&self, code: Code, span: Option<Range<usize>>, message: impl Into<String>) -> Diagnostic {
        let span = span.unwrap_or(0..1);
        Diagnostic::new(code, &self.file, self.offset(span.start)..self.offset(span.end), message)
    }

    pub fn diagnose(&self, error: SqlError) -> Diagnostic {
        let usual = match error.kind {
            ErrorKind::Syntax => Some("look just before this for a missing or spare comma, bracket, quote or keyword"),
            ErrorKind::UnknownParameter => Some("a gold manifest declares its parameters under `[parameters]`"),
            _ => None,
        };
        Diagnostic {
            help: error.help.or(usual.map(str::to_owned)),
            ..self.error(error.kind.into(), error.span, error.message)
        }
    }

    /// Steps through the string as TOML reads it, since quotes and escapes shift every offset.
    fn offset(&self, wanted: usize) -> usize {
        let Some(string) = &self.string else { return wanted };
        let written = self.file.inner().get(string.clone()).unwrap_or_default();
        let quotes = if written.starts_with("\"\"\"") || written.starts_with("'''") { 3 } else { 1 };
        let mut rest = written.get(quotes..).unwrap_or_default();
        if quotes == 3 {
            rest = rest.strip_prefix('\n').unwrap_or(rest);
        }
        let mut read = 0;
        while rest.len() > quotes {
            let (skipped, produced) = next_piece(rest, written.starts_with('"'));
            if read >= wanted && produced > 0 {
                break;
            }
            read += produced;
            rest = rest.get(skipped..).unwrap_or_default();
        }
        string.end - rest.len()
    }
}

/// The bytes that the next character or escape takes as written, and as read.
fn next_piece(written: &str, escapes: bool) -> (usize, usize) {
    let Some(escape) = written.strip_prefix('\\').filter(|_| escapes) else {
        let width = written.chars().next().map_or(1, char::len_utf8);
        return (width, width);
    };
    let digits = match escape.chars().next() {
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        Some(' ' | '\t' | '\n') => return (written.len() - escape.trim_start_matches([' ', '\t', '\n']).len(), 0),
        _ => return (2, 1),
    };
    let letter = escape.get(1..=digits).and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
    (2 + digits, letter.map_or(1, char::len_utf8))
}
