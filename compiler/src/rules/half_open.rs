//! Rewrites the comparison that closes a window, in the user's own words, so that only its end changes.

use std::ops::Range;

use crate::outline::{CLAUSES, Word, words};

/// Besides a clause, these end an operand.
const STOPS: [&str; 15] =
    ["(", ")", ",", ";", "and", "or", "not", "on", "select", "as", "between", "when", "then", "else", "end"];

/// The comparison that has `Sys_ValidTo` at these bytes, as it should be. `None` where it is not written plainly.
pub fn mended(sql: &str, end: &Range<usize>) -> Option<String> {
    let words = words(sql);
    let text = |part: Range<usize>| {
        let written = sql.get(words.get(part.clone())?.first()?.span.start..words[part.end - 1].span.end)?;
        (!written.contains("--"))
            .then(|| written.replace("\r\n", "\n").split('\n').map(str::trim).collect::<Vec<_>>().join(" "))
    };
    let at = words.iter().position(|word| word.span.contains(&end.start))?;
    let mut part = at..at + 1;
    loop {
        part = start_of_operand(&words, part.start)..end_of_operand(&words, part.end);
        let word_before = |index: usize, text: &str| index.checked_sub(1).filter(|before| words[*before].is(text));
        if let Some(and) = word_before(part.start, "and")
            && let Some(between) = word_before(start_of_operand(&words, and), "between")
        {
            let first = start_of_operand(&words, between);
            let time = text(first..between).filter(|_| word_before(first, "end").is_none())?;
            return Some(format!("{} <= {time} and {time} < {}", text(between + 1..and)?, text(part)?));
        }
        if let Some(operator) =
            outermost(&words, part.clone()).find(|at| words[*at].is_any(&["<", "<=", ">", ">=", "="]))
        {
            let strict = words[operator].written.strip_suffix('=').filter(|strict| !strict.is_empty())?;
            let left = text(part.start..operator).filter(|_| word_before(part.start, "end").is_none())?;
            let right = text(operator + 1..part.end).filter(|right| !right.to_lowercase().contains("case"))?;
            return Some(format!("{left} {strict} {right}"));
        }
        // It is inside a cast or a `coalesce`.
        let open = unmatched(&words, (0..part.start).rev(), "(")?;
        part = open..unmatched(&words, part.end..words.len(), ")")? + 1;
    }
}

fn ends_operand(words: &[Word], at: usize) -> bool {
    let is_beside =
        |index: Option<usize>, text| index.and_then(|index| words.get(index)).is_some_and(|word| word.is(text));
    let is_name = words[at].is_name() && (is_beside(at.checked_sub(1), ".") || is_beside(Some(at + 1), "."))
        || words[at].is_any(&["left", "right"]) && is_beside(Some(at + 1), "(");
    !is_name && (words[at].is_any(&STOPS) || words[at].is_any(&CLAUSES))
}

/// Those of these places that are not inside parentheses which open among them. A parenthesis that closes is given only
/// if none did.
fn outermost(words: &[Word], indices: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    skipping(words, indices, "(", ")")
}

fn skipping(
    words: &[Word],
    indices: impl Iterator<Item = usize>,
    enter: &'static str,
    leave: &'static str,
) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    indices.filter(move |at| {
        let was_outside = depth == 0;
        depth = (depth + usize::from(words[*at].is(enter))).saturating_sub(usize::from(words[*at].is(leave)));
        was_outside && depth == 0
    })
}

fn start_of_operand(words: &[Word], from: usize) -> usize {
    skipping(words, (0..from).rev(), ")", "(").find(|at| ends_operand(words, *at)).map_or(0, |stop| stop + 1)
}

fn end_of_operand(words: &[Word], from: usize) -> usize {
    outermost(words, from..words.len()).find(|at| ends_operand(words, *at)).unwrap_or(words.len())
}

fn unmatched(words: &[Word], indices: impl Iterator<Item = usize>, wanted: &'static str) -> Option<usize> {
    skipping(words, indices, if wanted == "(" { ")" } else { "(" }, wanted).find(|at| words[*at].is(wanted))
}
