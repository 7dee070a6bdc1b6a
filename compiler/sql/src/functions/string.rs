//! Strings. Positions and lengths count characters, from 1.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;

use super::Form::{Built, Kernel};
use super::{Call, Function, array, bytes};
use crate::error::Result;
use crate::kernel::{Args, Compute, Nulls, fault, strings_too_large};
use crate::typed::Typed;
use crate::types;

/// The most bytes that `repeat`, `space` and the paddings make of one value.
const MAX_LENGTH: usize = 256 << 20;

pub const FUNCTIONS: &[Function] = &[
    Function("concat or ||([value], ...)", Built(concat)),
    Function("concat_ws(string, [value], ...) -> string", Built(concat_ws)),
    Function(
        "length or len or char_length or character_length(value) -> int",
        Built(|call| match call.data_type(0) {
            Binary => call.kernel(Int32, |args| args.map(|bytes: &[u8]| bytes.len() as i32)),
            _ => call.cast(0, &Utf8)?.kernel(Int32, |args| args.map(|text: &str| text.chars().count() as i32)),
        }),
    ),
    Function("octet_length(value) -> int", Built(|call| of_bytes(call, |args| args.map(|b: &[u8]| b.len() as i32)))),
    Function("bit_length(value) -> int", Built(|call| of_bytes(call, |args| args.map(|b: &[u8]| 8 * b.len() as i64)))),
    Function(
        "upper or ucase(string) -> string",
        Kernel(|args| recased(args, str::make_ascii_uppercase, str::to_uppercase)),
    ),
    Function(
        "lower or lcase(string) -> string",
        Kernel(|args| recased(args, str::make_ascii_lowercase, str::to_lowercase)),
    ),
    Function("initcap(string) -> string", Kernel(|args| args.write(initcap))),
    Function("trim([characters], string) -> string", Built(|call| trim(call, |args| trimmed(args, true, true)))),
    Function("ltrim([characters], string) -> string", Built(|call| trim(call, |args| trimmed(args, true, false)))),
    Function("rtrim([characters], string) -> string", Built(|call| trim(call, |args| trimmed(args, false, true)))),
    Function("btrim(string, [string = ' ']) -> string", Kernel(|args| trimmed(args, true, true))),
    Function("substring or substr(value, int, [int = 2147483647])", Built(substring)),
    Function("left(string, int) -> string", Kernel(|args| args.map(|(text, n): (&str, i64)| slice(text, 1, n)))),
    Function(
        "right(string, int) -> string",
        Kernel(|args| args.map(|(text, n): (&str, i64)| if n > 0 { slice(text, -n, n) } else { "" })),
    ),
    Function("lpad(string, int, [string = ' ']) -> string", Kernel(|args| pad(args, true))),
    Function("rpad(string, int, [string = ' ']) -> string", Kernel(|args| pad(args, false))),
    Function(
        "instr(string, string, [int], [int = 1]) -> int",
        Kernel(|args| match args.len() {
            4 => args.map(occurrence),
            _ => args.map(|(text, part): (&str, &str)| locate(part, text, 1)),
        }),
    ),
    Function(
        "locate or position(string, string, [int = 1]) -> int",
        Kernel(|args| {
            args.map(|(part, text, start): (Option<&str>, Option<&str>, Option<i64>)| {
                start.map_or(Some(0), |start| Some(locate(part?, text?, start)))
            })
        }),
    ),
    Function("replace(string, string, [string = '']) -> string", Kernel(|args| args.write(replace))),
    Function("translate(string, string, string) -> string", Kernel(|args| args.write(translate))),
    Function("overlay(string, string, int, [int = -1]) -> string", Kernel(|args| args.map(overlay))),
    Function("substring_index(string, string, int) -> string", Kernel(|args| args.map(substring_index))),
    Function("split_part(string, string, int) -> string", Kernel(|args| args.map(split_part))),
    Function(
        "reverse(value)",
        Built(|call| match call.data_type(0) {
            List(_) => array::reverse(call),
            _ => {
                call.cast(0, &Utf8)?.kernel(Utf8, |args| args.map(|text: &str| text.chars().rev().collect::<String>()))
            }
        }),
    ),
    Function(
        "repeat(string, int) -> string",
        Kernel(|args| args.map(|(text, times): (&str, i64)| repeat(text, times))),
    ),
    Function("space(int) -> string", Kernel(|args| args.map(|times: i64| repeat(" ", times)))),
    Function("contains(string, string) -> boolean", Kernel(|args| args.map(|(a, b): (&str, &str)| a.contains(b)))),
    Function("startswith(string, string) -> boolean", Kernel(|args| args.map(|(a, b): (&str, &str)| a.starts_with(b)))),
    Function("endswith(string, string) -> boolean", Kernel(|args| args.map(|(a, b): (&str, &str)| a.ends_with(b)))),
    Function("ascii(string) -> int", Kernel(|args| args.map(|text: &str| text.chars().next().map_or(0, |c| c as i32)))),
    Function(
        "chr or char(bigint) -> string",
        Kernel(|args| args.map(|code: i64| if code < 0 { String::new() } else { char::from(code as u8).into() })),
    ),
    Function("elt(int, string, ...) -> string?", Kernel(elt)),
    Function(
        "find_in_set(string, string) -> int",
        Kernel(|args| {
            args.map(|(part, set): (&str, &str)| set.split(',').position(|p| p == part).map_or(0, |p| p as i32 + 1))
        }),
    ),
    Function("levenshtein(string, string, [int = 2147483647]) -> int", Kernel(|args| args.map(levenshtein))),
    Function("jaro_winkler_similarity(string, string) -> double", Kernel(|args| args.map(jaro_winkler))),
    Function("soundex(string) -> string", Kernel(|args| args.map(soundex))),
    Function(
        "mask(string, [string = 'X'], [string = 'x'], [string = 'n'], [string = null]) -> string",
        Built(|call| call.kernel_with(Nulls::First, Utf8, |args| args.write(mask))),
    ),
    Function(
        "quote(string) -> string",
        Kernel(|args| args.map(|text: &str| format!("'{}'", text.replace('\'', "\\'")))),
    ),
    Function("luhn_check(string) -> boolean", Kernel(|args| args.map(luhn))),
];

fn of_bytes(call: Call, compute: Compute) -> Result<Typed> {
    let call = if call.data_type(0) == Binary { call } else { call.cast(0, &Utf8)?.cast(0, &Binary)? };
    call.kernel(Int32, compute)
}

fn concat(call: Call) -> Result<Typed> {
    if call.args.is_empty() {
        Ok(Typed::literal(""))
    } else if call.args.iter().any(|arg| matches!(arg.data_type, List(_))) {
        array::concat(call)
    } else if call.args.iter().all(|arg| arg.data_type == Binary) {
        call.kernel(Binary, |args| {
            let parts = (0..args.len()).map(|index| args.reader::<&[u8]>(index)).collect::<Computed<Vec<_>>>()?;
            args.each(|row| parts.iter().map(|part| part(row)).collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
        })
    } else {
        (0..call.args.len()).try_fold(call, |call, index| call.cast(index, &Utf8))?.kernel(Utf8, |args| {
            let parts = (0..args.len()).map(|index| args.reader::<&str>(index)).collect::<Computed<Vec<_>>>()?;
            strings(args.rows, |row, bytes| {
                parts.iter().try_for_each(|part| part(row).map(|part| bytes.extend(part.bytes())))
            })
        })
    }
}

/// Strings that are appended straight to the array's buffer. A row for which `write` gives nothing is null.
fn strings(rows: usize, mut write: impl FnMut(usize, &mut Vec<u8>) -> Option<()>) -> Computed<ArrayRef> {
    let (mut bytes, mut offsets, mut valid) = (Vec::with_capacity(rows * 16), vec![0], Vec::with_capacity(rows));
    for row in 0..rows {
        valid.push(write(row, &mut bytes).is_some());
        offsets.push(i32::try_from(bytes.len()).map_err(|_| strings_too_large())?);
    }
    let nulls = valid.contains(&false).then(|| NullBuffer::from(valid));
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?))
}

fn concat_ws(call: Call) -> Result<Typed> {
    let call = (1..call.args.len()).try_fold(call, |call, index| match call.data_type(index) {
        List(_) => call.cast(index, &types::array(Utf8)),
        _ => call.cast(index, &Utf8),
    })?;
    call.kernel_with(Nulls::First, Utf8, |args| {
        let separator = args.reader::<&str>(0)?;
        let parts = (1..args.len()).map(|index| {
            let (array, mask) = args.raw(index);
            let list = array.as_list_opt::<i32>();
            (list.map_or(array, |list| list.values()).as_string::<i32>(), list, mask)
        });
        let parts: Vec<_> = parts.collect();
        strings(args.rows, |row, bytes| {
            let (separator, mut before) = (separator(row)?, "");
            for (texts, list, mask) in &parts {
                let row = row & mask;
                let indices = match list {
                    None => row..row + 1,
                    Some(list) if list.is_null(row) => 0..0,
                    Some(list) => list.offsets()[row] as usize..list.offsets()[row + 1] as usize,
                };
                for position in indices.filter(|position| texts.is_valid(*position)) {
                    bytes.extend_from_slice(before.as_bytes());
                    bytes.extend_from_slice(texts.value(position).as_bytes());
                    before = separator;
                }
            }
            Some(())
        })
    })
}

/// ASCII text, which most is, changes case where it lies.
fn recased(args: &Args, in_place: fn(&mut str), any: fn(&str) -> String) -> Computed<ArrayRef> {
    args.write(|text: &str, recased| {
        if text.is_ascii() {
            recased.push_str(text);
            in_place(recased);
        } else {
            recased.push_str(&any(text));
        }
        Ok(())
    })
}

fn initcap(text: &str, capitalized: &mut String) -> Computed<()> {
    for word in text.split_inclusive(' ') {
        let Some(first) = word.chars().next() else { continue };
        match first {
            // Each of these digraphs has three forms in a row, and the middle one starts a word.
            'Ǆ'..='ǌ' => capitalized.push(['ǅ', 'ǈ', 'ǋ'][(first as usize - 'Ǆ' as usize) / 3]),
            'Ǳ'..='ǳ' => capitalized.push('ǲ'),
            _ => capitalized
                .extend(first.to_uppercase().take(1).chain(first.to_uppercase().skip(1).flat_map(char::to_lowercase))),
        }
        if word.is_ascii() {
            capitalized.extend(word[1..].chars().map(|letter| letter.to_ascii_lowercase()));
        } else {
            capitalized.extend(word.to_lowercase().chars().skip(first.to_lowercase().len()));
        }
    }
    Ok(())
}

fn replace((text, old, new): (&str, &str, &str), replaced: &mut String) -> Computed<()> {
    let mut done = 0;
    for (start, _) in text.match_indices(old).filter(|_| !old.is_empty()) {
        replaced.extend([&text[done..start], new]);
        done = start + old.len();
    }
    replaced.push_str(&text[done..]);
    Ok(())
}

fn trim(mut call: Call, compute: Compute) -> Result<Typed> {
    if call.args.len() == 1 {
        call.args.insert(0, Typed::literal(" "));
    }
    call.args.reverse();
    call.cast(0, &Utf8)?.cast(1, &Utf8)?.kernel(Utf8, compute)
}

fn trimmed(args: &Args, start: bool, end: bool) -> Computed<ArrayRef> {
    args.map(|(text, unwanted): (&str, &str)| {
        text.trim_start_matches(|c| start && unwanted.contains(c)).trim_end_matches(|c| end && unwanted.contains(c))
    })
}

/// The places that a position from 1, or from the end if negative, and a length stand for.
pub fn window(position: i64, length: i64, total: impl FnOnce() -> usize) -> Range<usize> {
    let start = if position < 0 { total() as i64 + position } else { (position - 1).max(0) };
    start.max(0) as usize..(start + length).max(start).max(0) as usize
}

fn slice(text: &str, position: i64, length: i64) -> &str {
    let indices = window(position, length, || text.chars().count());
    let offset = |text: &str, count: usize| text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset);
    let rest = &text[offset(text, indices.start)..];
    if indices.len() >= rest.len() { rest } else { &rest[..offset(rest, indices.len())] }
}

fn substring(call: Call) -> Result<Typed> {
    if call.data_type(0) != Binary {
        let compute: Compute =
            |args| args.map(|(text, position, length): (&str, i64, i64)| slice(text, position, length));
        return call.cast(0, &Utf8)?.kernel(Utf8, compute);
    }
    call.kernel(Binary, |args| {
        args.map(|(all, position, length): (&[u8], i64, i64)| bytes::slice(all, position, length))
    })
}

pub fn limit(length: usize) -> Computed<()> {
    if length <= MAX_LENGTH {
        Ok(())
    } else {
        Err(fault!("a string of {length} bytes is past the limit of {MAX_LENGTH}"))
    }
}

fn pad(args: &Args, left: bool) -> Computed<ArrayRef> {
    args.write(|(text, length, padding): (&str, i64, &str), padded| {
        let text = slice(text, 1, length);
        let missing = length.max(0) as usize - text.chars().count();
        limit(missing)?;
        padded.push_str(if left { "" } else { text });
        padded.extend(padding.chars().cycle().take(missing));
        padded.push_str(if left { text } else { "" });
        Ok(())
    })
}

fn repeat(text: &str, times: i64) -> Computed<String> {
    limit(text.len().saturating_mul(times.max(0) as usize))?;
    Ok(text.repeat(times.max(0) as usize))
}

fn locate(part: &str, text: &str, start: i64) -> i64 {
    let rest = slice(text, start, i32::MAX.into());
    match rest.find(part) {
        _ if start < 1 => 0,
        _ if part.is_empty() => 1,
        Some(offset) => start + rest[..offset].chars().count() as i64,
        None => 0,
    }
}

/// Where a part stands for the nth time. From a negative position, the search goes backward.
fn occurrence((text, part, start, nth): (&str, &str, i64, i64)) -> Computed<i64> {
    let skipped = usize::try_from(nth - 1).map_err(|_| fault!("instr has no occurrence {nth}: they count from 1"))?;
    let offsets: Vec<_> = text.char_indices().map(|(offset, _)| offset).collect();
    let positions =
        (1..=offsets.len() as i64).filter(|position| text[offsets[*position as usize - 1]..].starts_with(part));
    Ok(match start {
        _ if part.is_empty() => Some(1),
        0 => None,
        1.. => positions.filter(|position| *position >= start).nth(skipped),
        _ => positions.filter(|position| *position <= offsets.len() as i64 + start + 1).nth_back(skipped),
    }
    .unwrap_or(0))
}

fn translate((text, from, to): (&str, &str, &str), translated: &mut String) -> Computed<()> {
    translated.extend(text.chars().filter_map(|letter| match from.chars().position(|known| known == letter) {
        Some(position) => to.chars().nth(position),
        None => Some(letter),
    }));
    Ok(())
}

fn overlay((text, new, position, length): (&str, &str, i64, i64)) -> String {
    let length = if length < 0 { new.chars().count() as i64 } else { length };
    [slice(text, 1, position - 1), new, slice(text, position + length, i32::MAX.into())].concat()
}

fn substring_index<'a>((text, delimiter, count): (&'a str, &str, i32)) -> &'a str {
    if delimiter.is_empty() || count == 0 {
        return "";
    }
    // Unlike `match_indices`, Spark counts matches that overlap.
    let mut matches =
        text.char_indices().map(|(offset, _)| offset).filter(|offset| text[*offset..].starts_with(delimiter));
    let skipped = count.unsigned_abs() as usize - 1;
    if count > 0 {
        matches.nth(skipped).map_or(text, |offset| &text[..offset])
    } else {
        matches.nth_back(skipped).map_or(text, |offset| &text[offset + delimiter.len()..])
    }
}

fn split_part<'a>((text, delimiter, part): (&'a str, &str, i64)) -> Computed<&'a str> {
    let index = match part {
        0 => return Err(fault!("split_part has no part 0 of '{text}': parts are counted from 1")),
        _ if delimiter.is_empty() => return Ok(if part.abs() == 1 { text } else { "" }),
        1.. => part - 1,
        _ => text.split(delimiter).count() as i64 + part,
    };
    Ok(usize::try_from(index).ok().and_then(|index| text.split(delimiter).nth(index)).unwrap_or(""))
}

fn elt(args: &Args) -> Computed<ArrayRef> {
    let choices = (1..args.len()).map(|index| args.reader::<&str>(index)).collect::<Computed<Vec<_>>>()?;
    let position = args.reader::<i64>(0)?;
    args.each(|row| {
        position(row).map(|position| match usize::try_from(position - 1).ok().and_then(|place| choices.get(place)) {
            Some(choice) => Ok(choice(row)),
            None => Err(fault!("elt has no choice {position}: there are {}", choices.len())),
        })
    })
}

fn levenshtein((left, right, most): (&str, &str, i64)) -> i64 {
    Some(strsim::levenshtein(left, right) as i64).filter(|distance| *distance <= most).unwrap_or(-1)
}

/// Unlike `strsim`, Spark rewards a common start however little else is alike.
fn jaro_winkler((left, right): (&str, &str)) -> f64 {
    let common_start = left.chars().zip(right.chars()).take(4).take_while(|(left, right)| left == right).count();
    let similarity = strsim::jaro(left, right);
    similarity + 0.1 * common_start as f64 * (1.0 - similarity)
}

fn soundex(text: &str) -> String {
    // The digit of each letter. 0 separates equal digits, and 7 does not.
    const CODES: &[u8; 26] = b"01230127022455012623017202";
    let code = |letter: u8| {
        if letter.is_ascii_alphabetic() { CODES[usize::from(letter.to_ascii_uppercase() - b'A')] } else { b'0' }
    };
    let Some(first) = text.bytes().next().filter(u8::is_ascii_alphabetic) else { return text.to_owned() };
    let mut last = code(first);
    let digits = text.bytes().skip(1).map(code).filter(|digit| *digit != b'7');
    let digits = digits.filter(|digit| std::mem::replace(&mut last, *digit) != *digit && *digit != b'0');
    [first.to_ascii_uppercase()].into_iter().chain(digits).chain([b'0'; 3]).take(4).map(char::from).collect()
}

type Replacement<'a> = Option<&'a str>;

fn mask(
    (text, upper, lower, digit, other): (&str, Replacement, Replacement, Replacement, Replacement),
    masked: &mut String,
) -> Computed<()> {
    if let Some(long) = [upper, lower, digit, other].into_iter().flatten().find(|given| given.chars().count() != 1) {
        return Err(fault!("mask replaces with one character, not '{long}'"));
    }
    for letter in text.chars() {
        let replacement = match letter {
            _ if letter.is_uppercase() => upper,
            _ if letter.is_lowercase() => lower,
            _ if letter.is_ascii_digit() || letter.is_numeric() && is_decimal_digit(letter) => digit,
            _ => other,
        };
        masked.push_str(replacement.unwrap_or(letter.encode_utf8(&mut [0; 4])));
    }
    Ok(())
}

fn is_decimal_digit(letter: char) -> bool {
    static DIGIT: LazyLock<Option<regex::Regex>> = LazyLock::new(|| regex::Regex::new(r"\d").ok());
    DIGIT.as_ref().is_some_and(|digit| digit.is_match(letter.encode_utf8(&mut [0; 4])))
}

fn luhn(text: &str) -> bool {
    let digits = text.chars().rev().enumerate().map(|(index, digit)| {
        let value = digit.to_digit(10)? << (index % 2);
        Some(u64::from(value / 10 + value % 10))
    });
    !text.is_empty() && digits.sum::<Option<u64>>().is_some_and(|sum| sum % 10 == 0)
}
