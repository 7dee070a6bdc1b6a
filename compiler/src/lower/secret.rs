//! Finds passwords written in a manifest, and keeps them out of the diagnostics too.

use std::ops::Range;

use crate::diagnostic::{Code, Diagnostic, source_file};
use crate::manifest::At;

const SECRET_KEYS: [&str; 5] = ["password=", "pwd=", "sig=", "accountkey=", "secret="];

pub fn is_from_environment(text: &str) -> bool {
    text.strip_prefix("${env:").and_then(|rest| rest.strip_suffix('}')).is_some_and(|name| !name.contains('}'))
}

/// Whether a URL, or a list of `key=value` settings, spells out a password.
pub fn holds_password(connection: &str) -> bool {
    // The colon of `${env:USER}` is not the one that ends a user's name.
    let text = connection.replace("${env:", "${env.").to_ascii_lowercase();
    let is_literal = |value: &str| !(value.is_empty() || value.starts_with("${env.") && value.ends_with('}'));
    let user = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(user, _)| user);
    let in_url = user.and_then(|user| user.split_once(':')).is_some_and(|(_, password)| is_literal(password));
    let packed = text.replace(" =", "=").replace("= ", "=");
    let mut values = SECRET_KEYS.iter().flat_map(|key| packed.split(key).skip(1));
    in_url || values.any(|rest| is_literal(rest.split([';', '&', ' ']).next().unwrap_or(rest).trim_matches('\'')))
}

pub fn literal(at: At, key: &str) -> Diagnostic {
    at.error(Code::LiteralSecret, format!("`{key}` holds a password, which would reach the plan and the lake"))
        .help("write `${env:NAME}` in its place, and set NAME where medal runs")
}

/// Blanks each reported password in the text that this manifest's diagnostics quote.
pub fn blank(found: &mut [Diagnostic]) {
    let secrets = found.iter().filter(|finding| finding.code == Code::LiteralSecret);
    let spans: Vec<Range<usize>> = secrets.filter_map(|finding| finding.span.clone()).collect();
    let Some(first) = found.first().filter(|_| !spans.is_empty()) else { return };
    let mut text = first.file.inner().clone();
    for span in spans {
        text.replace_range(span.clone(), &"*".repeat(span.len()));
    }
    let file = source_file(first.path(), text);
    found.iter_mut().for_each(|finding| finding.file = file.clone());
}
