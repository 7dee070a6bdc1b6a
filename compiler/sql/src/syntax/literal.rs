//! Numbers, strings, dates and intervals as they are written in SQL.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::ast::Kind;
use super::cursor::Parser;
use super::lexer::Lexeme;
use crate::cast::number::Digits;
use crate::error::{Result, SqlError};
use crate::time::interval::{self, Unit, Units};
use crate::time::parse;

impl Parser<'_> {
    pub fn literal(&mut self) -> Result<Option<Kind>> {
        let start = self.span().start;
        let value = match (self.peek(0).clone(), self.peek(1).clone()) {
            (Lexeme::Number(digits), _) => {
                self.at += 1;
                number(&digits)
            }
            (Lexeme::Symbol("-"), Lexeme::Number(digits)) => {
                self.at += 2;
                number(&format!("-{digits}"))
            }
            (Lexeme::Text(_), _) => {
                Ok(ScalarValue::Utf8(Some(std::iter::from_fn(|| self.text().ok()).collect::<String>())))
            }
            (Lexeme::Word(word), _) if word == "interval" && self.sees_amount(1) => {
                self.at += 1;
                return self.interval().map(Some).map_err(|error| error.at(&self.since(start)));
            }
            (Lexeme::Word(word), Lexeme::Text(text))
                if matches!(word.as_str(), "date" | "timestamp" | "timestamp_ltz" | "timestamp_ntz" | "time" | "x") =>
            {
                self.at += 2;
                typed(&word, &text)
            }
            _ if self.take("null") => Ok(ScalarValue::Null),
            _ if self.take("true") => Ok(true.into()),
            _ if self.take("false") => Ok(false.into()),
            _ => return Ok(None),
        };
        Ok(Some(Kind::Literal(value.map_err(|error| error.at(&self.since(start)))?, None)))
    }

    fn sees_amount(&self, ahead: usize) -> bool {
        let ahead = ahead + usize::from(matches!(self.word(ahead), "-" | "+"));
        match self.peek(ahead) {
            Lexeme::Text(_) => true,
            Lexeme::Number(_) => Unit::named(self.word(ahead + 1)).is_some(),
            _ => false,
        }
    }

    /// `day`, or `day to second`.
    pub fn units(&mut self) -> Result<Option<Units>> {
        let Some(first) = Unit::named(self.word(0)) else { return Ok(None) };
        let start = self.span().start;
        self.at += 1;
        let mut last = first;
        if self.take("to") {
            last = Unit::named(self.word(0)).ok_or_else(|| self.expected("a unit, such as `second`"))?;
            self.at += 1;
        }
        let units = Units::new(first, last);
        units.map(Some).ok_or_else(|| SqlError::syntax("no interval has these units").at(&self.since(start)))
    }

    fn interval(&mut self) -> Result<Kind> {
        let invalid = || {
            SqlError::syntax("this is not a valid interval")
                .help("write `interval 3 days` or `interval '1 02:30' day to minute`; months and days do not mix")
        };
        let mut parts = Vec::new();
        while self.sees_amount(0) {
            let negative = self.take_any(&["-", "+"]) == Some("-");
            let (Lexeme::Text(amount) | Lexeme::Number(amount)) = self.peek(0).clone() else { break };
            self.at += 1;
            let whole = match Unit::named(self.word(0)) {
                Some(unit) if self.word(1) != "to" => {
                    self.at += 1;
                    parts.push(interval::part(negative, &amount, unit).ok_or_else(invalid)?);
                    continue;
                }
                _ if !parts.is_empty() => None,
                Some(_) => {
                    self.units()?.and_then(|units| Some((interval::parse_signed(negative, &amount, units)?, units)))
                }
                None => interval::parse_phrase(&amount)
                    .and_then(|(amount, units)| Some((amount.checked_mul(if negative { -1 } else { 1 })?, units))),
            };
            let (amount, units) = whole.ok_or_else(invalid)?;
            return Ok(Kind::Literal(units.scalar(amount), Some(units)));
        }
        let (amount, units) = interval::sum(parts).ok_or_else(invalid)?;
        Ok(Kind::Literal(units.scalar(amount), Some(units)))
    }
}

fn number(text: &str) -> Result<ScalarValue> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let decimal = || {
        let digits = Digits::parse(digits)?;
        let DataType::Decimal128(precision, scale) = digits.data_type()? else { return None };
        Some(ScalarValue::Decimal128(Some(digits.at_scale(scale)?), precision, scale))
    };
    let double = || digits.parse::<f64>().ok().filter(|value| value.is_finite()).map(ScalarValue::from);
    let value = match &text[digits.len()..] {
        "y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "s" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "l" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "f" => digits.parse::<f32>().ok().filter(|value| value.is_finite()).map(ScalarValue::from),
        "d" => double(),
        "bd" => decimal(),
        _ if digits.contains('e') => double(),
        _ => match digits.parse::<i64>() {
            Ok(whole) => Some(i32::try_from(whole).map_or(whole.into(), ScalarValue::from)),
            Err(_) => decimal(),
        },
    };
    value.ok_or_else(|| SqlError::syntax("this number does not fit its type"))
}

fn typed(kind: &str, text: &str) -> Result<ScalarValue> {
    let text = if kind != "x" && parse::is_epoch(text) { "1970-01-01" } else { text };
    let value = match kind {
        "time" => parse::time_of_day(text).map(|micros| ScalarValue::Time64Microsecond(Some(micros))),
        "date" => parse::date_literal(text).map(|days| ScalarValue::Date32(Some(days))),
        "timestamp_ntz" => parse::local_timestamp(text).map(|at| ScalarValue::TimestampMicrosecond(Some(at), None)),
        "x" => hex::decode(format!("{}{text}", "0".repeat(text.len() % 2))).ok().map(|b| ScalarValue::Binary(Some(b))),
        _ => parse::timestamp(text).map(|at| ScalarValue::TimestampMicrosecond(Some(at), Some("UTC".into()))),
    };
    value.ok_or_else(|| match kind {
        "x" => SqlError::syntax(format!("'{text}' is not hexadecimal")),
        _ => SqlError::syntax(format!("'{text}' is not a {kind}"))
            .help("write it as 'yyyy-MM-dd HH:mm:ss', or the start of that"),
    })
}
