//! Bytes as text and text as bytes: hexadecimal, Base64, character sets and URLs.

use std::fmt::Write;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::*;
use datafusion::error::Result as Computed;
use itertools::Itertools;
use regex::Regex;

use super::Form::{Built, Kernel};
use super::{Call, Function};
use crate::error::{Result, SqlError};
use crate::kernel::{Args, fault};
use crate::typed::Typed;

pub const FUNCTIONS: &[Function] = &[
    Function(
        "hex(value) -> string",
        Built(|call| match call.data_type(0) {
            Utf8 | Binary => {
                call.cast(0, &Binary)?.kernel(Utf8, |args| args.map(|bytes: &[u8]| hex::encode_upper(bytes)))
            }
            _ => call.cast(0, &Int64)?.kernel(Utf8, |args| args.map(|number: i64| format!("{number:X}"))),
        }),
    ),
    Function("unhex(string) -> binary?", Kernel(|args| args.map(unhex))),
    Function("base64(binary) -> string", Kernel(|args| args.map(to_base64))),
    Function("unbase64(string) -> binary", Kernel(|args| args.map(from_base64))),
    Function("encode(string, string) -> binary", Kernel(|args| args.map(encode))),
    Function("to_binary(string, [string = 'hex']) -> binary", Kernel(|args| args.map(to_binary))),
    Function("try_to_binary(string, [string = 'hex']) -> binary?", Kernel(|args| args.map(to_binary))),
    Function("is_valid_utf8(binary) -> boolean", Kernel(|args| args.map(|bytes: &[u8]| str::from_utf8(bytes).is_ok()))),
    Function("url_encode(string) -> string", Kernel(|args| args.write(url_encode))),
    Function("url_decode(string) -> string", Kernel(|args| args.map(url_decode))),
    Function("try_url_decode(string) -> string?", Kernel(|args| args.map(url_decode))),
    Function("parse_url(string, string, [string]) -> string?", Kernel(parse_url)),
    Function("try_parse_url(string, string, [string]) -> string?", Kernel(parse_url)),
];

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(format!("{}{text}", "0".repeat(text.len() % 2))).ok()
}

/// In lines of 76 characters, as MIME has it.
fn to_base64(bytes: &[u8]) -> String {
    bytes.chunks(57).map(|line| BASE64.encode(line)).join("\r\n")
}

pub fn from_base64(text: &str) -> Computed<Vec<u8>> {
    let digits: Vec<u8> = text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).collect();
    BASE64.decode(digits).map_err(|_| fault!("'{text}' is not Base64"))
}

fn to_binary((text, format): (&str, &str)) -> Computed<Vec<u8>> {
    let bytes = match format.to_lowercase().as_str() {
        "hex" => unhex(text),
        "utf-8" | "utf8" => Some(text.into()),
        "base64" => {
            // Padding may be left out, but not cut short, and no space may follow its start.
            let digits: String = text.split_whitespace().collect();
            let is_whole =
                text.split_once('=').is_none_or(|(_, rest)| matches!(rest, "" | "=") && digits.len().is_multiple_of(4));
            BASE64.decode(digits).ok().filter(|_| is_whole)
        }
        _ => return Err(fault!("to_binary knows 'hex', 'utf-8' and 'base64', not '{format}'")),
    };
    bytes.ok_or_else(|| fault!("'{text}' is not {format}"))
}

fn unknown_charset(name: &str) -> datafusion::error::DataFusionError {
    fault!(
        "'{name}' is not one of the character sets UTF-8, UTF-16, UTF-16BE, UTF-16LE, UTF-32, ISO-8859-1 and US-ASCII"
    )
}

fn encode((text, charset): (&str, &str)) -> Computed<Vec<u8>> {
    let narrow = |limit: u32| text.chars().map(|letter| (u32::from(letter) < limit).then_some(letter as u8)).collect();
    let bytes: Option<Vec<u8>> = match charset.to_lowercase().as_str() {
        "utf-8" => Some(text.into()),
        "us-ascii" => narrow(128),
        "iso-8859-1" => narrow(256),
        "utf-16le" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "utf-16" if !text.is_empty() => {
            Some([0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect())
        }
        "utf-16" | "utf-16be" => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        "utf-32" => Some(text.chars().flat_map(|letter| u32::from(letter).to_be_bytes()).collect()),
        _ => return Err(unknown_charset(charset)),
    };
    bytes.ok_or_else(|| fault!("'{text}' cannot be written in {charset}"))
}

pub fn decode(call: Call) -> Result<Typed> {
    if !matches!(call.data_type(0), Null | Utf8 | Binary) {
        return Err(SqlError::mistyped("with two arguments, `decode` takes bytes and a character set"));
    }
    call.cast(0, &Binary)?.cast(1, &Utf8)?.kernel(Utf8, |args| {
        args.map(|(bytes, charset): (&[u8], &str)| {
            let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks::<2>() {
                (pairs, []) => String::from_utf16(&pairs.iter().copied().map(unit).collect_vec()).ok(),
                _ => None,
            };
            let text = match (charset.to_lowercase().as_str(), bytes) {
                ("utf-8", _) => String::from_utf8(bytes.into()).ok(),
                ("us-ascii", _) => String::from_utf8(bytes.into()).ok().filter(|text| text.is_ascii()),
                ("iso-8859-1", _) => Some(bytes.iter().copied().map(char::from).collect()),
                ("utf-32", [0xff, 0xfe, 0, 0, rest @ ..]) => from_utf32(rest, u32::from_le_bytes),
                ("utf-32", [0, 0, 0xfe, 0xff, rest @ ..] | rest) => from_utf32(rest, u32::from_be_bytes),
                ("utf-16", [0xff, 0xfe, rest @ ..]) | ("utf-16le", rest) => wide(rest, u16::from_le_bytes),
                ("utf-16", [0xfe, 0xff, rest @ ..]) | ("utf-16" | "utf-16be", rest) => wide(rest, u16::from_be_bytes),
                _ => return Err(unknown_charset(charset)),
            };
            text.ok_or_else(|| fault!("the bytes {} are not {charset}", hex::encode_upper(bytes)))
        })
    })
}

fn from_utf32(bytes: &[u8], code: fn([u8; 4]) -> u32) -> Option<String> {
    let (letters, []) = bytes.as_chunks::<4>() else { return None };
    letters.iter().map(|letter| char::from_u32(code(*letter))).collect()
}

fn url_encode(text: &str, encoded: &mut String) -> Computed<()> {
    for byte in text.bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) => encoded.push(byte.into()),
            _ => write!(encoded, "%{byte:02X}")?,
        }
    }
    Ok(())
}

fn url_decode(text: &str) -> Computed<String> {
    let spaced = text.replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        let escape = piece.get(..2).and_then(|digits| hex::decode(digits).ok());
        bytes.extend(escape.ok_or_else(|| fault!("'{text}' has a % with no two hexadecimal digits after it"))?);
        bytes.extend(piece[2..].bytes());
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The parts of a URL, under the names that `parse_url` takes.
static URL: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^(?:(?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):)?",
        r"(?://(?<AUTHORITY>(?:(?<USERINFO>[^/?#@]*)@)?(?<HOST>[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]*)?|[^/?#]*))?",
        r"(?<FILE>(?<PATH>(?:/[^?#]*)?|[^?#]*?)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>[^#]*))?$",
    ))
});

fn parse_url(args: &Args) -> Computed<ArrayRef> {
    let pattern = URL.as_ref().map_err(|error| fault!("{error}"))?;
    let part = |url: &'_ str, part: &str| -> Computed<Option<String>> {
        let legal = !url.contains(|c: char| c.is_whitespace() || "\"<>\\^`{|}".contains(c)) && url_decode(url).is_ok();
        let parts = pattern.captures(url).filter(|_| legal).ok_or_else(|| fault!("'{url}' is not a URL"))?;
        // A URL such as mailto:x has no parts but these.
        let opaque = parts.name("PROTOCOL").is_some_and(|scheme| !url[scheme.end() + 1..].starts_with('/'));
        let found = parts.name(part).filter(|found| !(found.is_empty() && part == "AUTHORITY"));
        Ok(found.filter(|_| !opaque || matches!(part, "PROTOCOL" | "REF")).map(|found| found.as_str().to_owned()))
    };
    if args.len() == 2 {
        return args.map(|(url, name): (&str, &str)| part(url, name));
    }
    args.map(|(url, name, key): (&str, &str, &str)| {
        let query = if name == "QUERY" { part(url, name)? } else { None }.unwrap_or_default();
        Computed::Ok(query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=').map(str::to_owned)))
    })
}
