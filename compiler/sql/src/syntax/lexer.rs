//! Splits SQL into words, literals and symbols.

use crate::error::{Result, Span, SqlError};

#[derive(Debug, Clone, PartialEq)]
pub enum Lexeme {
    /// A keyword or an unquoted name, in lower case.
    Word(String),
    Quoted(String),
    Text(String),
    /// Digits with any exponent and type suffix, in lower case.
    Number(String),
    Parameter(String),
    Symbol(&'static str),
    End,
}

#[derive(Debug, Clone)]
pub struct Token {
    pub lexeme: Lexeme,
    pub span: Span,
}

/// Longest first.
const SYMBOLS: [&str; 33] = [
    "<=>", "<=", ">=", "<>", "!=", "==", "||", "::", "->", "=>", "(", ")", "[", "]", ",", ".", ";", ":", "+", "-", "*",
    "/", "%", "&", "|", "^", "~", "!", "=", "<", ">", "{", "}",
];

pub fn tokens(sql: &str) -> Result<Vec<Token>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut start = 0;
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        if first.is_whitespace() || first == '\u{feff}' {
            start += first.len_utf8();
        } else if rest.starts_with("--") {
            start += rest.find(['\n', '\r']).unwrap_or(rest.len());
        } else if rest.starts_with("/*") {
            start += comment(rest).ok_or_else(|| unclosed("comment").at(&(start..start + 2)))?;
        } else {
            let (lexeme, length) = lexeme(rest, first).map_err(|error| error.at(&(start..start + first.len_utf8())))?;
            tokens.push(Token { lexeme, span: start..start + length });
            start += length;
        }
    }
    let end = tokens.last().map_or(0..0, |last| last.span.clone());
    tokens.push(Token { lexeme: Lexeme::End, span: end });
    Ok(tokens)
}

fn unclosed(what: &str) -> SqlError {
    SqlError::syntax(format!("this {what} is never closed"))
}

fn comment(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn lexeme(text: &str, first: char) -> Result<(Lexeme, usize)> {
    let second = text[first.len_utf8()..].chars().next();
    if let Some(length) = number(text) {
        return Ok((Lexeme::Number(text[..length].to_ascii_lowercase()), length));
    }
    match (first, second) {
        ('r' | 'R', Some(quote @ ('\'' | '"'))) => {
            let length = text[2..].find(quote).ok_or_else(|| unclosed("string"))?;
            Ok((Lexeme::Text(text[2..2 + length].to_owned()), length + 3))
        }
        ('\'' | '"', _) => quoted(text, first).map(|(s, n)| (Lexeme::Text(s), n)).ok_or_else(|| unclosed("string")),
        ('`', _) => quoted(text, first).map(|(s, n)| (Lexeme::Quoted(s), n)).ok_or_else(|| unclosed("name")),
        ('@', _) if word_length(&text[1..]) > 0 => {
            let length = 1 + word_length(&text[1..]);
            Ok((Lexeme::Parameter(text[1..length].to_lowercase()), length))
        }
        _ if word_length(text) > 0 => Ok((Lexeme::Word(text[..word_length(text)].to_lowercase()), word_length(text))),
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Lexeme::Symbol(symbol), symbol.len())),
            None => {
                let error = SqlError::syntax(format!("`{}` has no meaning in SQL", first.escape_debug()));
                Err(match first {
                    '‘' | '’' | '“' | '”' => error.help("use straight quotes: 'text'"),
                    '$' | '?' => error.help("a parameter is written @name"),
                    _ => error,
                })
            }
        },
    }
}

/// The length of the number that `text` starts with. `1st` is a name.
fn number(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits(0);
    if bytes.get(end) == Some(&b'.') && (end > 0 || digits(1) > 1) {
        end = digits(end + 1);
    }
    if end == 0 {
        return None;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if digits(exponent) > exponent {
            end = digits(exponent);
        }
    }
    let suffix = &text[end..end + word_length(&text[end..])];
    let known = ["", "l", "s", "y", "d", "f", "bd"].iter().any(|known| suffix.eq_ignore_ascii_case(known));
    known.then_some(end + suffix.len())
}

/// The content and the length of the quoted string or name that `text` starts with.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut units: Vec<u16> = Vec::new();
    let mut rest = &text[1..];
    loop {
        let next = rest.chars().next()?;
        rest = &rest[next.len_utf8()..];
        if next == quote && !rest.starts_with(quote) {
            return Some((String::from_utf16_lossy(&units), text.len() - rest.len()));
        } else if next == '\\' && quote != '`' {
            rest = &rest[escape(rest, &mut units)?..];
        } else {
            units.extend_from_slice(next.encode_utf16(&mut [0; 2]));
            rest = &rest[usize::from(next == quote)..];
        }
    }
}

/// Appends what the text after a backslash stands for, and gives its length.
fn escape(text: &str, units: &mut Vec<u16>) -> Option<usize> {
    let code = |digits: Span, radix| {
        let digits = text.get(digits).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
        u32::from_str_radix(digits, radix).ok()
    };
    let first = text.chars().next()?;
    let (meant, length) = match (first, code(1..5, 16), code(1..9, 16).and_then(char::from_u32), code(0..3, 8)) {
        ('u', Some(unit), ..) => {
            units.push(unit as u16);
            return Some(5);
        }
        ('U', _, Some(meant), _) => (meant, 9),
        ('0' | '1', .., Some(octal)) => (char::from_u32(octal)?, 3),
        ('0', ..) => ('\0', 1),
        ('b', ..) => ('\u{8}', 1),
        ('n', ..) => ('\n', 1),
        ('r', ..) => ('\r', 1),
        ('t', ..) => ('\t', 1),
        ('Z', ..) => ('\u{1a}', 1),
        // These keep their backslash, for `like`.
        ('%' | '_', ..) => ('\\', 0),
        _ => (first, first.len_utf8()),
    };
    units.extend_from_slice(meant.encode_utf16(&mut [0; 2]));
    Some(length)
}
