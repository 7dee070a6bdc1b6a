//! One line of CSV as Spark splits and joins it.
//!
//! The `csv` crate would not do: Spark's separator may be several characters, it tells `""` from an empty field, and it
//! keeps the quotes of a field that is badly quoted.

use itertools::Itertools;

use super::json_write::Options;
use crate::error::{Result, SqlError};
use crate::time::pattern::DatePattern;

pub struct Dialect {
    separator: String,
    quote: Option<char>,
    escape: Option<char>,
    null: String,
    empty: String,
    trims_start: bool,
    trims_end: bool,
    quotes_all: bool,
    pub fail_fast: bool,
    pub times: Options,
}

impl Dialect {
    /// The options' names are in lower case.
    pub fn new<'a>(options: impl IntoIterator<Item = (&'a str, &'a str)>, writing: bool) -> Result<Self> {
        let mut dialect = Self {
            separator: ",".into(),
            quote: Some('"'),
            escape: Some('\\'),
            null: String::new(),
            empty: if writing { "\"\"" } else { "" }.into(),
            trims_start: writing,
            trims_end: writing,
            quotes_all: false,
            fail_fast: false,
            times: Options::default(),
        };
        let pattern = |text| if writing { DatePattern::for_writing(text) } else { DatePattern::new(text) }.map(Some);
        for (name, value) in options {
            let (lower, letter) = (value.to_lowercase(), value.chars().at_most_one().ok());
            match (name, lower.as_str(), lower.parse::<bool>(), letter) {
                ("sep" | "delimiter", ..) if !value.is_empty() => dialect.separator = value.replace("\\t", "\t"),
                ("quote", .., Some(quote)) => dialect.quote = quote,
                ("escape", .., Some(escape)) => dialect.escape = escape,
                ("nullvalue", ..) => dialect.null = value.into(),
                ("emptyvalue", ..) => dialect.empty = value.into(),
                ("ignoreleadingwhitespace", _, Ok(trims), _) => dialect.trims_start = trims,
                ("ignoretrailingwhitespace", _, Ok(trims), _) => dialect.trims_end = trims,
                ("quoteall", _, Ok(all), _) => dialect.quotes_all = all,
                ("mode", mode @ ("permissive" | "failfast"), ..) => dialect.fail_fast = mode == "failfast",
                ("dateformat", ..) => dialect.times.date = pattern(value)?,
                ("timestampformat", ..) => dialect.times.timestamp = pattern(value)?,
                ("timezone", "utc", ..) | ("header", "false", ..) => {}
                _ => {
                    return Err(SqlError::unsupported(format!("the option {name} = '{value}'")).help(
                        "the options are sep, quote, escape, nullValue, emptyValue, ignoreLeadingWhiteSpace, \
                         ignoreTrailingWhiteSpace, quoteAll, mode, dateFormat and timestampFormat",
                    ));
                }
            }
        }
        Ok(dialect)
    }

    fn trimmed<'a>(&self, text: &'a str) -> &'a str {
        text.trim_start_matches(|c| self.trims_start && c <= ' ').trim_end_matches(|c| self.trims_end && c <= ' ')
    }

    /// The text up to the next separator, and what follows that.
    fn unquoted<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        text.split_once(&self.separator).map_or((text, None), |(field, rest)| (field, Some(rest)))
    }

    pub fn split(&self, line: &str) -> Vec<Option<String>> {
        let (mut fields, mut rest) = (Vec::new(), Some(line));
        while let Some(text) = rest {
            let (plain, after) = self.unquoted(text);
            let field;
            (field, rest) = match self.quote.filter(|quote| self.trimmed(plain).starts_with(*quote)) {
                Some(quote) => {
                    let (field, after) = self.quoted(text.split_once(quote).unwrap_or_default().1, quote);
                    (Some(if field.is_empty() { self.empty.clone() } else { field }), after)
                }
                None => (Some(self.trimmed(plain).to_owned()).filter(|field| !field.is_empty()), after),
            };
            fields.push(field.filter(|field| *field != self.null));
        }
        fields
    }

    /// A field, from just after its opening quote.
    fn quoted<'a>(&self, text: &'a str, quote: char) -> (String, Option<&'a str>) {
        let (mut field, mut letters) = (String::new(), text.chars());
        while let Some(letter) = letters.next() {
            let is_escaped = |next: &char| Some(letter) == self.escape && (*next == quote || *next == letter);
            if letters.clone().next().as_ref().is_some_and(is_escaped) {
                field.extend(letters.next());
            } else if letter == quote {
                let (stray, rest) = self.unquoted(letters.as_str());
                let is_closed = stray.chars().all(|letter| letter <= ' ');
                return (if is_closed { field } else { format!("{quote}{field}{quote}{stray}") }, rest);
            } else {
                field.push(letter);
            }
        }
        (field, None)
    }

    pub fn join(&self, fields: &[Option<String>]) -> String {
        let written = fields.iter().enumerate().map(|(index, field)| {
            let text = field.as_deref().map_or(&*self.null, |text| self.trimmed(text));
            // A line that starts with # would be a comment.
            let is_special =
                text.contains(&self.separator) || text.contains(['\n', '\r']) || (index == 0 && text.starts_with('#'));
            match self.quote {
                _ if text.is_empty() && field.is_some() => self.empty.clone(),
                Some(quote) if self.quotes_all || is_special || text.contains(quote) => {
                    let escaped = text.chars().flat_map(|letter| {
                        self.escape.filter(|escape| letter == quote || letter == *escape).into_iter().chain([letter])
                    });
                    format!("{quote}{}{quote}", escaped.collect::<String>())
                }
                _ => text.to_owned(),
            }
        });
        { written }.join(&self.separator)
    }
}
