//! Type names.

use datafusion::arrow::datatypes::DataType;

use super::ast::TypeName;
use super::cursor::Parser;
use super::lexer::Lexeme;
use crate::error::{Result, SqlError};
use crate::types;

const NAMES: [&str; 15] = [
    "string",
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "date",
    "timestamp",
    "binary",
    "array",
    "map",
    "struct",
];

impl Parser<'_> {
    pub fn type_name(&mut self) -> Result<TypeName> {
        if self.take("interval") {
            let units = self.units()?;
            return Ok(TypeName { data_type: units.map_or(types::CALENDAR, |units| units.data_type()), units });
        }
        Ok(TypeName { data_type: self.nested(Self::data_type)?, units: None })
    }

    /// The type of an element, a key, a value or a field.
    fn part_type(&mut self) -> Result<DataType> {
        let part = self.type_name()?;
        Ok(part.units.map_or(part.data_type, types::held_interval))
    }

    fn data_type(&mut self) -> Result<DataType> {
        let Lexeme::Word(word) = self.peek(0).clone() else { return Err(self.expected("a type")) };
        let span = self.span();
        self.at += 1;
        Ok(match word.as_str() {
            "string" => DataType::Utf8,
            "varchar" | "char" | "character" => {
                self.bracketed(Self::size).map_err(|error| error.help("write `string`"))?;
                DataType::Utf8
            }
            "boolean" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Int8,
            "smallint" | "short" => DataType::Int16,
            "int" | "integer" => DataType::Int32,
            "bigint" | "long" => DataType::Int64,
            "float" | "real" => DataType::Float32,
            "double" => DataType::Float64,
            "decimal" | "dec" | "numeric" => self.decimal(span.start)?,
            "date" => DataType::Date32,
            "timestamp" | "timestamp_ltz" => types::timestamp(),
            "timestamp_ntz" => types::LOCAL_TIMESTAMP,
            "binary" => DataType::Binary,
            "void" => DataType::Null,
            "variant" => types::variant(),
            "array" => types::array(self.angled(Self::part_type)?),
            "map" => self.angled(|parser| {
                let key = parser.part_type()?;
                parser.expect(",")?;
                Ok(types::map(key, parser.part_type()?))
            })?,
            "struct" => self.angled(Self::struct_fields)?,
            _ => {
                let error = SqlError::mistyped(format!("`{word}` is not a type")).at(&span);
                return Err(match word.as_str() {
                    "text" | "nvarchar" | "nchar" | "str" | "uuid" | "uniqueidentifier" => error.help("write `string`"),
                    "datetime" | "datetime2" | "timestamptz" => error.help("write `timestamp`"),
                    "time" => error.help("write `string` or `timestamp`"),
                    "bit" | "bool" => error.help("write `boolean`"),
                    "money" | "number" => error.help("write `decimal(19,4)`, or the precision and scale you need"),
                    _ => error.suggest(&word, NAMES),
                });
            }
        })
    }

    fn angled<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("<")?;
        let value = inside(self)?;
        self.expect(">")?;
        Ok(value)
    }

    pub fn size(&mut self) -> Result<u32> {
        let size = if let Lexeme::Number(digits) = self.peek(0) { digits.parse().ok() } else { None };
        let size = size.ok_or_else(|| self.expected("a whole number"))?;
        self.at += 1;
        Ok(size)
    }

    fn decimal(&mut self, start: usize) -> Result<DataType> {
        let sizes = if self.sees("(") { self.bracketed_list(Self::size)? } else { vec![10] };
        match sizes[..] {
            [precision @ 1..=38] => Ok(DataType::Decimal128(precision as u8, 0)),
            [precision @ 1..=38, scale] if scale <= precision => Ok(DataType::Decimal128(precision as u8, scale as i8)),
            _ => Err(SqlError::mistyped("a decimal has a precision from 1 to 38, and a scale that is no greater")
                .at(&self.since(start))),
        }
    }

    pub fn struct_fields(&mut self) -> Result<DataType> {
        let fields = self.list(|parser| {
            let name = parser.name()?;
            parser.skip(":");
            let data_type = parser.part_type()?;
            parser.take("not null");
            if parser.take("comment") {
                parser.text()?;
            }
            Ok((name.text, data_type))
        })?;
        Ok(types::structure(fields))
    }
}
