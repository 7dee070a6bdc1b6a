//! `like`, and the functions of regular expressions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::error::Result as Computed;
use datafusion::logical_expr::{Expr, Like, Operator};
use fancy_regex::{Captures, Regex};

use super::Form::Built;
use super::java_regex::{compile, expand, matches};
use super::{Call, Function, apply};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, Compute, List, Memo, Nulls, fault};
use crate::stages::reusing;
use crate::typed::{Typed, connect};
use crate::types::array;

pub const FUNCTIONS: &[Function] = &[
    Function(r"like(string, string, [string = '\\']) -> boolean", Built(like)),
    Function(r"ilike(string, string, [string = '\\']) -> boolean", Built(like)),
    Function("like any(string, string, ...) -> boolean", Built(|call| several(call, "like", Operator::Or))),
    Function("like all(string, string, ...) -> boolean", Built(|call| several(call, "like", Operator::And))),
    Function("ilike any(string, string, ...) -> boolean", Built(|call| several(call, "ilike", Operator::Or))),
    Function("ilike all(string, string, ...) -> boolean", Built(|call| several(call, "ilike", Operator::And))),
    Function("rlike or regexp or regexp_like(string, string) -> boolean", Built(|call| checked(call, Boolean, rlike))),
    Function("regexp_extract(string, string, [int = 1]) -> string", Built(|call| checked(call, Utf8, extract))),
    Function(
        "regexp_extract_all(string, string, [int = 1]) -> array<string>",
        Built(|call| checked(call, array(Utf8), extract_all)),
    ),
    Function("regexp_replace(string, string, string, [int = 1]) -> string", Built(|call| checked(call, Utf8, replace))),
    Function("regexp_count(string, string) -> int", Built(|call| checked(call, Int32, count))),
    Function("regexp_instr(string, string, [int = 0]) -> int", Built(|call| checked(call, Int32, position))),
    Function(
        "regexp_substr(string, string) -> string?",
        Built(|call| {
            let [text, pattern] = call.take();
            apply("nullif", [apply("regexp_extract", [text, pattern, Typed::literal(0)])?, Typed::literal("")])
        }),
    ),
    Function("split(string, string, [int = -1]) -> array<string>", Built(|call| checked(call, array(Utf8), splits))),
];

/// Compiling takes longer than matching a batch, so each thread keeps the patterns that it last used.
pub fn cached(pattern: &str) -> Computed<Rc<Regex>> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return Ok(regex.clone());
        } else if compiled.len() >= 256 {
            compiled.clear();
        }
        Ok(compiled.entry(pattern.to_owned()).insert_entry(Rc::new(compile(pattern)?)).get().clone())
    })
}

/// A constant pattern is checked now, and not when the first row comes.
fn checked(call: Call, returns: DataType, compute: Compute) -> Result<Typed> {
    if let Some(pattern) = call.args[1].as_text() {
        cached(pattern).map_err(|error| SqlError::mistyped(error.message()))?;
    }
    call.kernel(returns, compute)
}

fn several(call: Call, name: &str, operator: Operator) -> Result<Typed> {
    reusing(call.args[0].clone(), |text| {
        let tests = call.args[1..].iter().map(|pattern| Ok(apply(name, [text.clone(), pattern.clone()])?.expr));
        Ok(Typed::boolean(connect(operator, tests.collect::<Result<Vec<_>>>()?)))
    })
}

fn like(call: Call) -> Result<Typed> {
    let folds = call.name == "ilike";
    let [mut text, mut pattern, escape] = call.take();
    if escape.as_text().is_none_or(|escape| escape.chars().count() != 1) {
        return Err(SqlError::mistyped("the escape of `like` must be one character"));
    }
    let is_plain = pattern.as_text().is_some_and(|pattern| !pattern.contains('\\')) && escape.as_text() == Some("\\");
    if folds {
        (text, pattern) = (apply("lower", [text])?, apply("lower", [pattern])?);
    }
    if is_plain {
        return Ok(Typed::boolean(Expr::Like(Like::new(false, text.expr.into(), pattern.expr.into(), None, false))));
    }
    Ok(Typed::kernel("like", [text, pattern, escape], Boolean, Nulls::Passed, |args| {
        let mut memo = Memo::new();
        args.map(|(text, pattern, escape): (&str, &str, &str)| {
            let regex = memo.get(pattern, |pattern| cached(&like_regex(pattern, escape)?))?;
            regex.is_match(text).map_err(|error| fault!("{error}"))
        })
    }))
}

fn like_regex(pattern: &str, escape: &str) -> Computed<String> {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_string() } else { format!("\\{letter}") };
    let mut regex = String::from(r"(?s)\A");
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        regex += &match letter {
            _ if escape.starts_with(letter) => match letters.next() {
                Some(escaped) if escaped == letter || matches!(escaped, '%' | '_') => plain(escaped),
                _ => return Err(fault!("in the pattern '{pattern}', {escape} may stand only before %, _ or itself")),
            },
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            _ => plain(letter),
        };
    }
    Ok(regex + r"\z")
}

fn rlike(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern): (&str, &str)| {
        memo.get(pattern, cached)?
            .is_match(text)
            .map_err(|error| fault!("a regular expression gave up on '{text}': {error}"))
    })
}

fn group(groups: Computed<Captures<str>>, number: i64, pattern: &str) -> Computed<String> {
    let groups = groups?;
    match usize::try_from(number) {
        Ok(number) if number < groups.len() => Ok(groups.get(number).map_or("", |group| group.as_str()).to_owned()),
        _ => Err(fault!("'{pattern}' has no group {number}; group 0 is the whole match")),
    }
}

fn extract(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern, number): (&str, &str, i64)| {
        let first = matches(memo.get(pattern, cached)?, text, 0).next();
        first.map_or(Ok(String::new()), |groups| group(groups, number, pattern))
    })
}

fn extract_all(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern, number): (&str, &str, i64)| {
        let all = matches(memo.get(pattern, cached)?, text, 0).map(|groups| group(groups, number, pattern));
        all.collect::<Computed<_>>().map(List)
    })
}

fn count(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern): (&str, &str)| {
        matches(memo.get(pattern, cached)?, text, 0).try_fold(0_i32, |count, groups| groups.map(|_| count + 1))
    })
}

fn position(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern, _): (&str, &str, i32)| {
        let first = matches(memo.get(pattern, cached)?, text, 0).next().transpose()?;
        let start = first.and_then(|groups| groups.get(0)).map(|whole| whole.start());
        Computed::Ok(start.map_or(0, |start| text[..start].encode_utf16().count() as i32 + 1))
    })
}

fn replace(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.write(|(text, pattern, replacement, start): (&str, &str, &str, i64), replaced| {
        let skipped =
            usize::try_from(start - 1).map_err(|_| fault!("regexp_replace cannot start at position {start}"))?;
        let Some(from) = text.char_indices().nth(skipped).map(|(offset, _)| offset).or((skipped == 0).then_some(0))
        else {
            replaced.push_str(text);
            return Ok(());
        };
        let (before, text) = text.split_at(from);
        replaced.push_str(before);
        let mut done = 0;
        for groups in matches(memo.get(pattern, cached)?, text, 0) {
            let groups = groups?;
            let whole = groups.get(0).map_or(done..done, |whole| whole.range());
            replaced.push_str(&text[done..whole.start]);
            expand(replacement, &groups, replaced)?;
            done = whole.end;
        }
        replaced.push_str(&text[done..]);
        Ok(())
    })
}

fn splits(args: &Args) -> Computed<ArrayRef> {
    let mut memo = Memo::new();
    args.map(|(text, pattern, limit): (&str, &str, i32)| {
        let mut parts = split(memo.get(pattern, cached)?, text, limit)?;
        // With no pattern, the parts are the characters and nothing after them.
        if pattern.is_empty() && !text.is_empty() {
            parts.retain(|part| !part.is_empty());
        }
        Computed::Ok(List(parts))
    })
}

/// At most `limit` parts if that is positive. Empty parts are kept.
pub fn split<'a>(regex: &Regex, text: &'a str, limit: i32) -> Computed<Vec<&'a str>> {
    let (mut parts, mut done) = (Vec::new(), 0);
    for groups in matches(regex, text, 0) {
        let whole = groups?.get(0).map_or(0..0, |whole| whole.range());
        if parts.len() as i64 + 1 == i64::from(limit) {
            break;
        } else if whole.end > 0 {
            parts.push(&text[done..whole.start]);
            done = whole.end;
        }
    }
    parts.push(&text[done..]);
    Ok(parts)
}
