//! CSV. The `csv` crate reads on past a stray or unclosed quote, and cannot find where records end without also
//! parsing them, so the two passes are written here.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use memchr::{memchr, memchr2, memchr3};

use super::chunk::{Chunk, Chunks, gather};
use super::header;
use crate::bytes::Text;
use crate::columns::{CellsBuilder, Records, Untyped};
use crate::error::Unreadable;
use crate::limits;
use crate::rules::{Heading, Rules};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// The header is sought in at most this much text.
const HEADER_BYTES: usize = 1 << 20;
/// This many records show whether a delimiter at the end of a line starts a field.
const FIRST_RECORDS: usize = 1_000;

struct Layout {
    delimiter: Delimiter,
    headings: Vec<Option<Heading>>,
    /// Every record ends in a delimiter, and the header does not.
    is_terminated: bool,
}

struct CsvChunk {
    records: Records,
    layout: Arc<Layout>,
}

pub fn chunks(mut text: Text, rules: &Rules, piece_rows: usize) -> Result<Chunks, Unreadable> {
    let delimiter = find_header(&mut text, rules)?;
    let header = next_record(&mut text, &delimiter)?.ok_or(Unreadable::Empty)?.to_owned();
    let mut names = delimiter.fields(&header).ok_or_else(|| header::not_found(rules))?;
    let (width, first) = (names.len(), first_records(&text, &delimiter));
    // One record with a field too many or too few is more likely damaged, so none may agree with the header.
    let none_fits = first.iter().all(|(fields, _)| *fields != width);
    let ends_blank = ends_empty(&names);
    if none_fits && ends_blank && first.iter().any(|(fields, _)| fields + 1 == width) {
        names.pop();
    }
    let is_terminated = none_fits && names.len() == width && first.contains(&(width + 1, true));
    let layout = Arc::new(Layout { delimiter: delimiter.clone(), headings: rules.headings(&names)?, is_terminated });
    // With one column, a value may well equal its name.
    let repeated = (layout.headings.len() > 1).then_some(header);
    let next = move |records: &mut Records| loop {
        match next_record(&mut text, &delimiter)? {
            None => return Ok(false),
            Some(record) if Some(record.trim_start_matches('\u{feff}')) == repeated.as_deref() => {
                return Err(Unreadable::RepeatedHeader(text.line()));
            }
            Some(record) if delimiter.is_blank(record) => {}
            Some(record) => {
                records.push(record);
                return Ok(true);
            }
        }
    };
    Ok(gather(piece_rows, next, move |records| CsvChunk { records, layout: Arc::clone(&layout) }))
}

/// How many fields each of the first records has, and whether its last is empty. A last line with no end may have been
/// cut short, so it counts only if it is alone.
fn first_records(text: &Text, delimiter: &Delimiter) -> Vec<(usize, bool)> {
    let (mut rest, mut shapes) = (text.ahead(), Vec::new());
    while !rest.is_empty() && shapes.len() < FIRST_RECORDS {
        let length = match delimiter.record_end(rest) {
            End::Line(length) => length,
            End::NotYet if shapes.is_empty() => rest.len(),
            _ => break,
        };
        let fields = delimiter.fields(&rest[..length]).filter(|_| !delimiter.is_blank(&rest[..length]));
        shapes.extend(fields.map(|fields| (fields.len(), ends_empty(&fields))));
        rest = rest[length..].trim_start_matches(['\r', '\n']);
    }
    shapes
}

fn ends_empty(fields: &[Cow<str>]) -> bool {
    fields.last().is_some_and(|last| last.trim().is_empty())
}

/// Moves to the line that is most like a header, and returns the delimiter with which it is.
fn find_header(text: &mut Text, rules: &Rules) -> Result<Delimiter, Unreadable> {
    text.skip(|byte| matches!(byte, b'\r' | b'\n'))?.ok_or(Unreadable::Empty)?;
    while text.ahead().len() < HEADER_BYTES && text.extend()? {}
    let (wanted, ahead) = (header::Wanted::of(rules), text.ahead());
    let delimiters = rules.reading.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let mut best: Option<(header::Likeness, usize, usize, Delimiter)> = None;
    let mut start = 0;
    for _ in 0..limits::HEADER_LINES {
        let rest = &ahead[start..];
        for delimiter in delimiters.iter().map(|letter| Delimiter::for_header(*letter, rest)) {
            let record = &rest[..delimiter.record_end(rest).length().unwrap_or(rest.len())];
            let Some(names) = delimiter.fields(record).filter(|_| !delimiter.is_blank(record)) else { continue };
            let likeness = wanted.likeness(&names);
            let is_better = best.as_ref().is_none_or(|(most, at, width, _)| {
                likeness > *most || likeness == *most && start == *at && names.len() > *width
            });
            if is_better {
                best = Some((likeness, start, names.len(), delimiter));
            }
        }
        let is_complete = best.as_ref().is_some_and(|(likeness, ..)| likeness.is_certain);
        let Some(end) = memchr2(b'\n', b'\r', rest.as_bytes()).filter(|_| !is_complete) else { break };
        start = ahead.len() - rest[end..].trim_start_matches(['\r', '\n']).len();
    }
    let needs_no_name = rules.declared.len() == rules.from_path.len();
    let (_, start, _, delimiter) =
        best.filter(|(likeness, ..)| likeness.names > 0 || needs_no_name).ok_or_else(|| header::not_found(rules))?;
    text.take(start);
    Ok(delimiter)
}

fn next_record<'a>(text: &'a mut Text, delimiter: &Delimiter) -> Result<Option<&'a str>, Unreadable> {
    if text.skip(|byte| matches!(byte, b'\r' | b'\n'))?.is_none() {
        return Ok(None);
    }
    let end = Cell::new(End::NotYet);
    text.measure(|ahead| {
        end.set(delimiter.record_end(ahead));
        end.get().length()
    })?;
    match end.get() {
        End::Line(length) => Ok(Some(text.take(length))),
        End::NotYet => Ok(Some(text.take(text.ahead().len()))),
        End::InQuotes | End::Runaway(_) => Err(Unreadable::UnclosedQuote(text.line())),
    }
}

#[derive(Clone, Copy)]
enum End {
    Line(usize),
    /// A quoted value ran over lines, up to a quote that does not end a field: that one opens another value.
    Runaway(usize),
    NotYet,
    InQuotes,
}

impl End {
    fn length(self) -> Option<usize> {
        match self {
            Self::Line(length) | Self::Runaway(length) => Some(length),
            Self::NotYet | Self::InQuotes => None,
        }
    }
}

#[derive(Clone)]
struct Delimiter {
    mark: String,
    /// The header is written `id, name`, so a space after the mark is no part of a value.
    is_spaced: bool,
}

impl Delimiter {
    fn for_header(letter: char, text: &str) -> Self {
        let line = text.split(['\n', '\r']).next().unwrap_or_default();
        let is_spaced = line.contains(letter)
            && line.split(letter).skip(1).all(|name| name.starts_with(' '))
            && line.split(letter).all(|name| !name.ends_with(' '));
        Self { mark: letter.into(), is_spaced }
    }

    fn ends(&self, text: &str) -> bool {
        text.strip_suffix(' ').filter(|_| self.is_spaced).unwrap_or(text).ends_with(&self.mark)
    }

    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.strip_prefix(&self.mark)?;
        Some(rest.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(rest))
    }

    /// A quote is special only at the start of a field.
    fn record_end(&self, text: &str) -> End {
        let (bytes, mut index) = (text.as_bytes(), 0);
        while let Some(found) = memchr3(b'"', b'\n', b'\r', &bytes[index..]).map(|offset| index + offset) {
            if bytes[found] != b'"' {
                return End::Line(found);
            }
            index = found + 1;
            if found == 0 || self.ends(&text[..found]) {
                let Some((length, _)) = quoted_length(&text[index..]) else { return End::InQuotes };
                let (value, after) = (&bytes[index..index + length], self.unpadded(&text[index + length + 1..]));
                let ends_field = after.is_empty() || after.starts_with(&self.mark) || after.starts_with(['\n', '\r']);
                if !ends_field && memchr2(b'\n', b'\r', value).is_some() {
                    return End::Runaway(index);
                }
                index += length + 1;
            }
        }
        End::NotYet
    }

    fn unpadded<'a>(&self, text: &'a str) -> &'a str {
        if text.starts_with(' ') && self.mark != " " { text.trim_start_matches(' ') } else { text }
    }

    /// Fills `fields`, or returns `None` if a quoted value is followed by more than a delimiter.
    fn split<'a>(&self, record: &'a str, fields: &mut Vec<Cow<'a, str>>) -> Option<()> {
        fields.clear();
        let mut rest = record;
        loop {
            if let Some(quoted) = rest.strip_prefix('"') {
                let (length, has_quotes) = quoted_length(quoted)?;
                let value = &quoted[..length];
                fields.push(if has_quotes { value.replace("\"\"", "\"").into() } else { value.into() });
                rest = self.unpadded(&quoted[length + 1..]);
            } else {
                let length = match self.mark.as_bytes() {
                    [byte] => memchr(*byte, rest.as_bytes()),
                    _ => rest.find(&self.mark),
                };
                let (value, after) = rest.split_at(length.unwrap_or(rest.len()));
                fields.push(value.into());
                rest = after;
            }
            if rest.is_empty() || fields.len() > limits::COLUMNS {
                return Some(());
            }
            rest = self.after(rest)?;
        }
    }

    fn fields<'a>(&self, record: &'a str) -> Option<Vec<Cow<'a, str>>> {
        let mut fields = Vec::new();
        self.split(record, &mut fields).map(|()| fields)
    }

    /// Old Windows tools end a file with Ctrl-Z.
    fn is_blank(&self, record: &str) -> bool {
        let is_filler = |letter: char| letter.is_whitespace() || letter == '"' || self.mark.starts_with(letter);
        let is_empty = |fields: Vec<Cow<str>>| fields.iter().all(|field| field.trim().is_empty());
        record == "\u{1a}" || record.chars().all(is_filler) && self.fields(record).is_some_and(is_empty)
    }
}

/// The length up to the closing quote, and whether doubled quotes come before it.
fn quoted_length(text: &str) -> Option<(usize, bool)> {
    let (bytes, mut index) = (text.as_bytes(), 0);
    loop {
        let quote = index + memchr(b'"', &bytes[index..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some((quote, index > 0));
        }
        index = quote + 2;
    }
}

impl Chunk for CsvChunk {
    fn columns(self: Box<Self>, rules: &Rules) -> Result<Untyped, Unreadable> {
        let Layout { delimiter, headings, is_terminated } = &*self.layout;
        let (width, bytes) = (headings.len(), self.records.bytes());
        let count = self.records.len().min(bytes / width + 1);
        let mut cells: Vec<_> = headings.iter().map(|_| CellsBuilder::with_capacity(count, bytes / width)).collect();
        let (mut untyped, mut fields) = (Untyped::new(Vec::with_capacity(count)), Vec::new());
        for (row, record) in self.records.iter() {
            if delimiter.split(record, &mut fields).is_none() {
                let reason = "text follows a closing quote: double the quotes inside a value";
                untyped.reject(row, record, reason.into(), rules);
            } else if *is_terminated && !ends_empty(&fields) {
                let reason = "the other records end in a delimiter, and this one does not";
                untyped.reject(row, record, reason.into(), rules);
            } else if let count = fields.len() - usize::from(*is_terminated)
                && count != width
            {
                let reason = format!("the header has {width} fields, and the record has {count}");
                untyped.reject(row, record, reason, rules);
            } else {
                untyped.rows.push(row);
                for ((field, cells), heading) in fields.iter().zip(&mut cells).zip(headings) {
                    if heading.is_some() {
                        cells.push_field(field, rules);
                    }
                }
            }
        }
        untyped.columns = header::columns(headings, cells)?;
        untyped.suggests_decimal_comma = delimiter.mark != ",";
        untyped.sent = Some(self.records);
        Ok(untyped)
    }
}
