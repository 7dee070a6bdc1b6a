//! Strict typing, a column at a time. A value that would lose anything becomes null, with a fault.

mod array;
mod calendar;
pub mod guess;
mod members;
mod nested;
mod number;
mod time;
mod zone_name;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};

pub use self::array::{from_array, storable};
pub use self::time::TimeFormat;
use super::Unreadable;
use super::columns::{Cells, Flaw};
use super::rules::Rules;

/// All that decides how one column's text is read.
pub struct Style<'a> {
    pub rules: &'a Rules,
    pub formats: &'a [TimeFormat],
    /// Costly the first time: call it only for a value that has two readings.
    pub habits: &'a dyn Fn() -> Habits,
    pub suggests_decimal_comma: bool,
    pub has_base64: bool,
    /// An undeclared column is kept as it came, where a declared one would send its record to quarantine.
    pub is_declared: bool,
}

impl<'a> Style<'a> {
    /// For a declared column of which nothing more is known.
    pub fn of(rules: &'a Rules) -> Self {
        let habits = &Habits::default;
        Self { rules, formats: &[], habits, suggests_decimal_comma: false, has_base64: false, is_declared: true }
    }
}

/// What the values of a column that have one reading show of how it is written.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    day_first: bool,
    month_first: bool,
    decimal_point: bool,
    decimal_comma: bool,
}

impl Habits {
    pub fn observe(&mut self, cells: &Cells, data_type: &DataType) {
        for (_, text) in cells.text.iter().enumerate().filter(|(index, _)| !cells.is_exact(*index)) {
            match text.map(str::trim) {
                Some(text) if data_type.is_temporal() => time::observe(text, self),
                Some(text) if data_type.is_numeric() => number::observe(text, self),
                _ => {}
            }
        }
    }

    pub fn observe_array(&mut self, values: &ArrayRef, data_type: &DataType) {
        if let Some(text) = values.as_string_opt() {
            self.observe(&Cells::written(text.clone()), data_type);
        }
    }
}

pub struct Typed {
    pub values: ArrayRef,
    /// By index into `values`.
    pub faults: Vec<(usize, Fault)>,
}

pub struct Fault {
    /// The way to the value inside a nested column, such as `.address[]`.
    path: String,
    example: String,
    wanted: DataType,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Problem {
    Malformed,
    OutOfRange,
    TooPrecise,
    Abbreviated,
    DecimalComma,
    DecimalPoint,
    TwoNumbers,
    TwoDates(char),
    UnknownDate,
    OtherFormat,
    HasTime,
    RepeatedKey,
    ErrorCell,
    Uncalculated,
    LongNumber,
    RoundedFloat,
}

impl Fault {
    fn new(text: &str, wanted: &DataType, problem: Problem) -> Self {
        let example = match text.char_indices().nth(60) {
            Some((cut, _)) => format!("{}…", &text[..cut]),
            None => text.into(),
        };
        Self { path: String::new(), example, wanted: wanted.clone(), problem }
    }

    pub fn describe(&self, column: &str, rules: &Rules) -> String {
        let wanted = medal_sql::type_name(&self.wanted);
        let problem = match self.problem {
            Problem::TwoNumbers | Problem::DecimalComma if rules.is_kept_by_hand => {
                "has two readings: write it like 1234.5".into()
            }
            Problem::TwoDates(_) if rules.is_kept_by_hand => "has two readings: write it like 2026-03-25".into(),
            Problem::UnknownDate if rules.is_kept_by_hand => {
                format!("is not a valid {wanted}: write it like 2026-03-25")
            }
            Problem::Malformed => format!("is not a valid {wanted}"),
            Problem::OutOfRange => format!("is out of range for {wanted}"),
            Problem::TooPrecise => format!("has more decimals than {wanted} holds"),
            Problem::Abbreviated => "is a number that a spreadsheet cut short: export it with all its digits".into(),
            Problem::DecimalComma => "has a decimal comma: set decimal = \",\" under [source]".into(),
            Problem::DecimalPoint => "has a decimal point, and the source says decimal = \",\"".into(),
            Problem::TwoNumbers => "has two readings: set decimal = \".\" or decimal = \",\" under [source]".into(),
            Problem::TwoDates(mark) => {
                let time = if self.example.contains(':') { ", followed by the time's pattern" } else { "" };
                format!(
                    "has two readings: give the column format = \"d{mark}M{mark}yyyy\" or \"M{mark}d{mark}yyyy\"{time}"
                )
            }
            Problem::UnknownDate => {
                format!("is not a valid {wanted}: if it is meant as one, give the column a `format`")
            }
            Problem::OtherFormat => format!("is not a valid {wanted} in the column's `format`"),
            Problem::HasTime => "has a time of day: declare the column a timestamp".into(),
            Problem::RepeatedKey => "has one key twice".into(),
            Problem::ErrorCell => "is a spreadsheet's error: mend the cell, or list that text in `nulls`".into(),
            Problem::Uncalculated => {
                "is a formula that was never calculated: open and save the workbook, or write values".into()
            }
            Problem::LongNumber => "has more digits than a spreadsheet keeps: store the column as text".into(),
            Problem::RoundedFloat => {
                "is a float too large to have kept its last digits: send the column as integers or text".into()
            }
        };
        format!("{column}{}: {:?} {problem}", self.path, self.example)
    }
}

pub fn from_text(cells: &Cells, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let mut typed = parsed(cells, to, style)?;
    let fault = |(index, flaw): &(usize, Flaw)| {
        let problem = match flaw {
            _ if !style.is_declared || cells.text.is_null(*index) => return None,
            Flaw::LostDigits if to.is_floating() => return None,
            Flaw::LostDigits => Problem::LongNumber,
            Flaw::Error => Problem::ErrorCell,
            Flaw::Uncalculated => Problem::Uncalculated,
        };
        Some((*index, Fault::new(cells.text.value(*index), to, problem)))
    };
    // These come first, as they say more than that the text is no number.
    typed.faults.splice(..0, cells.flaws.iter().filter_map(fault));
    Ok(typed)
}

fn parsed(cells: &Cells, to: &DataType, style: &Style) -> Result<Typed, Unreadable> {
    let column = TextColumn { cells, to, style };
    Ok(match to {
        DataType::Utf8 => Typed { values: Arc::new(cells.text.clone()), faults: Vec::new() },
        DataType::Int8 => column.primitive::<Int8Type>(number::integer),
        DataType::Int16 => column.primitive::<Int16Type>(number::integer),
        DataType::Int32 => column.primitive::<Int32Type>(number::integer),
        DataType::Int64 => column.primitive::<Int64Type>(number::integer),
        DataType::Float32 => column.primitive::<Float32Type>(number::float),
        DataType::Float64 => column.primitive::<Float64Type>(number::float),
        DataType::Decimal128(precision, scale) => {
            let bound = 10_u128.pow(u32::from(*precision));
            column.primitive::<Decimal128Type>(|text, style| number::decimal(text, style, bound, *scale))
        }
        DataType::Date32 => column.primitive::<Date32Type>(|text, written| time::date(text, written.is_none(), style)),
        DataType::Timestamp(..) => column
            .primitive::<TimestampMicrosecondType>(|text, written| time::timestamp(text, written.is_none(), to, style)),
        DataType::Boolean => {
            let (values, faults) = column.each(|text, _| boolean(text));
            Typed { values: Arc::new(BooleanArray::from(values)), faults }
        }
        DataType::Binary if style.has_base64 => {
            let (values, faults) = column.each(|text, _| BASE64_STANDARD.decode(text).map_err(|_| Problem::Malformed));
            Typed { values: Arc::new(BinaryArray::from_iter(values)), faults }
        }
        DataType::Binary => Typed { values: Arc::new(BinaryArray::from(cells.text.clone())), faults: Vec::new() },
        DataType::Struct(fields) => nested::structs(&column, fields)?,
        DataType::List(item) => nested::lists(&column, item)?,
        DataType::Map(entries, _) => nested::maps(&column, entries)?,
        other => return Err(Unreadable::Setting { setting: "type", value: other.to_string() }),
    })
}

struct TextColumn<'a> {
    cells: &'a Cells,
    to: &'a DataType,
    style: &'a Style<'a>,
}

impl<'a> TextColumn<'a> {
    /// Parses one cell. `parse` gets the style only where the text is a person's, and not exact.
    fn cell<T>(
        &self,
        index: usize,
        faults: &mut Vec<(usize, Fault)>,
        parse: impl Fn(&'a str, Option<&Style>) -> Result<T, Problem>,
    ) -> Option<T> {
        let text = self.cells.text.is_valid(index).then(|| self.cells.text.value(index).trim())?;
        if text.is_empty() || self.style.rules.means_null(text) && !self.cells.is_exact(index) {
            return None;
        }
        let parsed = parse(text, (!self.cells.is_exact(index)).then_some(self.style));
        parsed.map_err(|problem| faults.push((index, Fault::new(text, self.to, problem)))).ok()
    }

    fn each<T>(
        &self,
        parse: impl Fn(&'a str, Option<&Style>) -> Result<T, Problem>,
    ) -> (Vec<Option<T>>, Vec<(usize, Fault)>) {
        let mut faults = Vec::new();
        ((0..self.cells.text.len()).map(|index| self.cell(index, &mut faults, &parse)).collect(), faults)
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&'a str, Option<&Style>) -> Result<T::Native, Problem>,
    ) -> Typed {
        let (mut faults, count) = (Vec::new(), self.cells.text.len());
        let (mut values, mut is_valid) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for index in 0..count {
            let value = self.cell(index, &mut faults, &parse);
            is_valid.push(value.is_some());
            values.push(value.unwrap_or_default());
        }
        let nulls = is_valid.contains(&false).then(|| NullBuffer::from(is_valid));
        let values = PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.to.clone());
        Typed { values: Arc::new(values), faults }
    }
}

fn boolean(text: &str) -> Result<bool, Problem> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match () {
        () if is_among(["true", "t", "yes", "y", "1"]) => Ok(true),
        () if is_among(["false", "f", "no", "n", "0"]) => Ok(false),
        () => Err(Problem::Malformed),
    }
}
