//! The line that says how a function is written, and the checking of arguments against it.

use datafusion::arrow::datatypes::DataType;

use super::Call;
use crate::error::{Result, Span, SqlError};
use crate::kernel::Nulls;
use crate::syntax::{ast, parse_expression, parse_type};
use crate::typed::Typed;
use crate::types;

/// `name or alias(type, [type], [type = default], ...) -> type?`
///
/// A parameter that names a type takes what Spark casts to it implicitly. `number`, `integer`, `array` and `map` take
/// any type of their kind, and other words anything. `...` repeats the parameter before it. `?` marks a result that may
/// be null when no argument is.
pub struct Usage {
    line: &'static str,
    pub names: Vec<&'static str>,
    parameters: Vec<Parameter>,
    repeats: bool,
    pub returns: Option<DataType>,
    pub nulls: Nulls,
}

struct Parameter {
    kind: &'static str,
    data_type: Option<DataType>,
    optional: bool,
    default: Option<Typed>,
}

impl Usage {
    pub fn read(line: &'static str) -> Self {
        let (call, result) = line.rsplit_once(" -> ").unwrap_or((line, ""));
        let (names, parameters) = call.trim_end_matches(')').split_once('(').unwrap_or((call, ""));
        let listed = parameters.split(", ").filter(|parameter| !matches!(*parameter, "" | "..."));
        Self {
            line,
            names: names.split(" or ").collect(),
            parameters: listed.map(Parameter::read).collect(),
            repeats: parameters.ends_with("..."),
            returns: parse_type(result.trim_end_matches('?')).ok(),
            nulls: if result.ends_with('?') { Nulls::Maybe } else { Nulls::Passed },
        }
    }

    pub fn count_before(&self, kind: &str) -> usize {
        self.parameters.iter().take_while(|parameter| parameter.kind != kind).count()
    }

    pub fn check_count(&self, count: usize) -> Result<()> {
        let least = self.parameters.iter().filter(|parameter| !parameter.optional).count();
        if count >= least && (self.repeats || count <= self.parameters.len()) {
            return Ok(());
        }
        let message =
            format!("`{}` does not take {count} argument{}", self.names[0], if count == 1 { "" } else { "s" });
        let isnull = self.names[0] == "isnull" && count == 2;
        Err(SqlError::mistyped(message).help(format!("write {}", if isnull { "coalesce(a, b)" } else { self.line })))
    }

    pub fn bind(&self, args: Vec<(Typed, Option<&Span>)>) -> Result<Call> {
        self.check_count(args.len())?;
        let defaults = self.parameters.iter().skip(args.len()).filter_map(|parameter| parameter.default.clone());
        let parameters = self.parameters.iter().chain(self.parameters.last().into_iter().cycle());
        let given = args.into_iter().zip(parameters).map(|((arg, span), parameter)| {
            parameter.accept(arg).map_err(|error| SqlError { span: span.cloned(), ..error })
        });
        Ok(Call { name: self.names[0], args: given.chain(defaults.map(Ok)).collect::<Result<_>>()? })
    }
}

impl Parameter {
    fn read(text: &'static str) -> Self {
        let bare = text.trim_matches(['[', ']']);
        let (kind, default) = bare.split_once(" = ").unwrap_or((bare, ""));
        let data_type = parse_type(kind).ok().filter(|_| kind != "integer");
        let default = match parse_expression(default).map(|default| default.kind) {
            Ok(ast::Kind::Literal(value, _)) => Some(Typed::literal(value)),
            _ => None,
        };
        let default = default.map(|value| data_type.iter().fold(value, Typed::cast));
        Self { kind, data_type, optional: text.starts_with('['), default }
    }

    fn accept(&self, arg: Typed) -> Result<Typed> {
        use DataType::*;
        match (self.kind, &arg.data_type) {
            ("number", Null | Utf8) => Ok(arg.cast(&Float64)),
            ("integer", Null) => Ok(arg.cast(&Int32)),
            ("integer", Utf8) => Ok(arg.cast(&Int64)),
            ("array", Null) => Ok(arg.cast(&types::array(Null))),
            ("map", Null) => Ok(arg.cast(&types::map(Utf8, Null))),
            ("number", given) if given.is_numeric() => Ok(arg),
            ("integer", given) if given.is_integer() => Ok(arg),
            ("array", List(_)) | ("map", Map(..)) => Ok(arg),
            ("number" | "integer" | "array" | "map", _) => {
                let article = if self.kind.starts_with(['a', 'i']) { "an" } else { "a" };
                Err(SqlError::mistyped(format!("expected {article} {}, but this is {}", self.kind, arg.type_name())))
            }
            ("binary", given) if !matches!(given, Null | Utf8 | Binary) => {
                let message = format!("expected string or binary, but this is {}", arg.type_name());
                Err(SqlError::mistyped(message).help("write cast(… as string)"))
            }
            _ => self.data_type.iter().try_fold(arg, Typed::implicit),
        }
    }
}
