//! Java's regular expressions, rewritten for an engine whose defaults differ.
//!
//! In Java, `\d`, `\w` and `\s` are ASCII, `$` also matches before a last line break, and `[[:alpha:]]` is no class.

use datafusion::error::Result;
use fancy_regex::{Captures, Regex};

use crate::kernel::fault;

const CLASSES: [(&str, &str); 13] = [
    ("Lower", "a-z"),
    ("Upper", "A-Z"),
    ("ASCII", r"\x00-\x7F"),
    ("Alpha", "a-zA-Z"),
    ("Digit", "0-9"),
    ("Alnum", "a-zA-Z0-9"),
    ("Punct", r"!-/:-@\x5B-`\x7B-\x7E"),
    ("Graph", r"!-\x7E"),
    ("Print", r"\x20-\x7E"),
    ("Blank", r"\x20\t"),
    ("Cntrl", r"\x00-\x1F\x7F"),
    ("XDigit", "0-9a-fA-F"),
    ("Space", r"\x20\t-\r"),
];
const LINE_BREAKS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub fn compile(pattern: &str) -> Result<Regex> {
    let invalid =
        |why: &dyn std::fmt::Display| fault!("'{pattern}' is not a regular expression that medal reads: {why}");
    let translated = Translation::default().run(pattern).map_err(|why| invalid(&why))?;
    Regex::new(&translated).map_err(|error| invalid(&error))
}

#[derive(Default)]
struct Translation {
    text: String,
    /// How many character classes are open.
    classes: usize,
    flags: String,
    /// For each open group, the flags that hold again once it closes.
    outer_flags: Vec<String>,
}

impl Translation {
    fn run(mut self, pattern: &str) -> Result<String, &'static str> {
        let mut rest = pattern;
        while let Some(next) = rest.chars().next() {
            rest = &rest[next.len_utf8()..];
            match next {
                '\\' => rest = self.escape(rest).ok_or("an escape is unfinished or unknown")?,
                _ if self.keeps_case(next) && self.classes > 0 => {
                    return Err("(?i) leaves out letters beyond ASCII, and one is in a class; write (?iu)");
                }
                _ if self.keeps_case(next) => self.text.push_str(&format!("(?-i:{next})")),
                '[' => {
                    self.classes += 1;
                    self.text.push('[');
                    // A `]` that comes first is a member, and a `:` must not start a POSIX class.
                    rest = rest.strip_prefix('^').inspect(|_| self.text.push('^')).unwrap_or(rest);
                    if let Some(first @ (']' | ':')) = rest.chars().next() {
                        self.text.push_str(if first == ':' { "[:]" } else { r"\]" });
                        rest = &rest[1..];
                    }
                }
                ']' if self.classes > 0 => {
                    self.classes -= 1;
                    self.text.push(']');
                }
                '~' if self.classes > 0 => self.literal(next),
                '-' if self.classes > 0 && self.text.ends_with(['-', ']']) => self.literal(next),
                _ if self.classes > 0 => self.text.push(next),
                '(' if rest.starts_with('?') => rest = self.group(&rest[1..]),
                '(' => {
                    self.outer_flags.push(self.flags.clone());
                    self.text.push(next);
                }
                ')' => {
                    self.flags = self.outer_flags.pop().unwrap_or_default();
                    self.text.push(next);
                }
                '.' if !self.flags.contains('s') => self.text.push_str(&format!("[^{LINE_BREAKS}]")),
                '$' if !self.flags.contains('m') => self.text.push_str(r"(?=(?:\r\n|\n|\r)?\z)"),
                _ => self.text.push(next),
            }
        }
        Ok(self.text)
    }

    /// Java's `(?i)` is for ASCII alone, unless a flag for Unicode comes with it.
    fn keeps_case(&self, letter: char) -> bool {
        let has_case = !letter.is_ascii() && (letter.is_lowercase() || letter.is_uppercase());
        has_case && self.flags.contains('i') && !self.flags.contains(['u', 'U'])
    }

    fn literal(&mut self, letter: char) {
        self.text.push_str(&format!(r"\x{{{:X}}}", u32::from(letter)));
    }

    fn class(&mut self, members: &str, negated: bool) {
        self.text.push_str(&format!("[{}{members}]", if negated { "^" } else { "" }));
    }

    /// What follows `(?`. Java's flags for Unicode mean something else here, so they are noted and left out.
    fn group<'a>(&mut self, rest: &'a str) -> &'a str {
        let (flags, rest) = rest.split_at(rest.find(|flag| !"idmsuxU-".contains(flag)).unwrap_or(rest.len()));
        let (before, (set, cleared)) = (self.flags.clone(), flags.split_once('-').unwrap_or((flags, "")));
        self.flags.push_str(set);
        self.flags.retain(|flag| !cleared.contains(flag));
        let kept = flags.replace(['u', 'U', 'd'], "");
        let kept = kept.trim_end_matches('-');
        match rest.strip_prefix(')') {
            Some(rest) if kept.is_empty() => rest,
            Some(rest) => {
                self.text.push_str(&format!("(?{kept})"));
                rest
            }
            None => {
                self.outer_flags.push(before);
                self.text.push_str(&format!("(?{kept}"));
                rest
            }
        }
    }

    fn escape<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let letter = text.chars().next()?;
        let rest = &text[letter.len_utf8()..];
        let negated = letter.is_ascii_uppercase();
        match letter {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.contains('U') => self.text.extend(['\\', letter]),
            'd' | 'D' => self.class("0-9", negated),
            'w' | 'W' => self.class("a-zA-Z0-9_", negated),
            's' | 'S' => self.class(r"\x20\t-\r", negated),
            'h' | 'H' => self.class(r"\t\p{Zs}", negated),
            'v' | 'V' => self.class(&format!(r"\x0B\f{LINE_BREAKS}"), negated),
            'R' => self.text.push_str(&format!(r"(?:\r\n|[\x0B\f{LINE_BREAKS}])")),
            'Z' => self.text.push_str(r"(?=(?:\r\n|\n|\r)?\z)"),
            'e' => self.literal('\u{1b}'),
            'Q' => {
                let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                quoted.chars().for_each(|letter| self.literal(letter));
                return Some(rest);
            }
            'p' | 'P' => {
                let (name, rest) =
                    rest.strip_prefix('{').map_or(rest.split_at_checked(1), |rest| rest.split_once('}'))?;
                match CLASSES.iter().find(|(class, _)| *class == name) {
                    Some((_, members)) => self.class(members, negated),
                    None => self.text.push_str(&format!(r"\{letter}{{{}}}", name.strip_prefix("Is").unwrap_or(name))),
                }
                return Some(rest);
            }
            '0' => {
                let length = rest.bytes().take(3).take_while(|digit| (b'0'..b'8').contains(digit)).count();
                self.literal(char::from_u32(u32::from_str_radix(&rest[..length], 8).ok()?)?);
                return Some(&rest[length..]);
            }
            '1'..='9' | 'a' | 'b' | 'B' | 'A' | 'G' | 'z' | 'f' | 'n' | 'r' | 't' | 'x' | 'u' | 'k' => {
                self.text.extend(['\\', letter]);
            }
            _ if letter.is_ascii_alphabetic() => return None,
            _ => self.literal(letter),
        }
        Some(rest)
    }
}

/// The matches from a byte offset on. As in Java, an empty match may directly follow another match.
pub fn matches<'a>(regex: &'a Regex, text: &'a str, from: usize) -> impl Iterator<Item = Result<Captures<'a, str>>> {
    let mut next = Some(from);
    std::iter::from_fn(move || {
        let found = regex.captures_from_pos(text, next.take()?).transpose()?;
        if let Some(whole) = found.as_ref().ok().and_then(|groups| groups.get(0)) {
            let step =
                if whole.range().is_empty() { text[whole.end()..].chars().next().map(char::len_utf8) } else { Some(0) };
            next = step.map(|step| whole.end() + step);
        }
        Some(found.map_err(|error| fault!("a regular expression gave up on '{text}': {error}")))
    })
}

/// Appends a replacement, in which `$1` and `${name}` are groups and a backslash makes the next character plain.
pub fn expand(replacement: &str, groups: &Captures<str>, text: &mut String) -> Result<()> {
    let invalid = || fault!("the replacement '{replacement}' has a stray $ or backslash, or names no group");
    let mut letters = replacement.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => text.push(letters.next().ok_or_else(invalid)?),
            '$' if letters.next_if_eq(&'{').is_some() => {
                let name: String = letters.by_ref().take_while(|letter| *letter != '}').collect();
                text.push_str(groups.name(&name).map_or("", |group| group.as_str()));
            }
            '$' => {
                let longer = |number: usize, digit: Option<&char>| {
                    Some(number * 10 + digit?.to_digit(10)? as usize).filter(|number| *number < groups.len())
                };
                let mut number = longer(0, letters.next().as_ref()).ok_or_else(invalid)?;
                while let Some(more) = longer(number, letters.peek()) {
                    number = more;
                    letters.next();
                }
                text.push_str(groups.get(number).map_or("", |group| group.as_str()));
            }
            _ => text.push(letter),
        }
    }
    Ok(())
}
