//! Operators, by precedence, and the simple operands.

use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::ast::{Call, Expr, Kind, Name};
use super::cursor::Parser;
use super::lexer::Lexeme;
use crate::error::{ErrorKind, Result, SqlError};

/// A run of more operators than this is kept as a list, so that its length is not depth.
const MAX_NESTED_OPERATORS: usize = 32;
const MAX_OPERATORS: usize = 10_000;

/// Binary operators, from the loosest to the tightest. Shifts are two or three tokens, as `>>` also closes a type.
const LEVELS: [&[&str]; 7] = [
    &["<=>", "<=", ">=", "<>", "!=", "==", "=", "<", ">", "! <", "! >"],
    &["|"],
    &["^"],
    &["&"],
    &["> > >", "> >", "< <"],
    &["+", "-", "||"],
    &["*", "/", "%", "div"],
];

impl Parser<'_> {
    pub fn node(&self, start: usize, kind: Kind) -> Expr {
        Expr { kind, span: self.since(start) }
    }

    pub fn apply(&self, start: usize, name: &str, args: Vec<Expr>) -> Expr {
        let name = Name { text: name.to_owned(), span: self.since(start) };
        self.node(start, Kind::Call(Box::new(Call::new(name, args))))
    }

    fn negate_if(&self, negated: bool, start: usize, test: Expr) -> Expr {
        if negated { self.apply(start, "not", vec![test]) } else { test }
    }

    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.chain("or", |parser| parser.chain("and", Self::negation)))
    }

    /// A run of `and` or `or` is one call, so that its length is not depth.
    fn chain(&mut self, word: &str, operand: impl Fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let start = self.span().start;
        let first = operand(self)?;
        if !self.sees(word) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.take(word) {
            operands.push(operand(self)?);
        }
        Ok(self.apply(start, word, operands))
    }

    fn negation(&mut self) -> Result<Expr> {
        let start = self.span().start;
        if self.take_any(&["not", "!"]).is_none() {
            return self.predicate();
        }
        let operand = self.nested(Self::negation)?;
        Ok(self.apply(start, "not", vec![operand]))
    }

    fn predicate(&mut self) -> Result<Expr> {
        let start = self.span().start;
        let value = self.operand()?;
        let is = self.take("is");
        let follows = matches!(self.word(1), "between" | "in" | "like" | "ilike" | "rlike" | "regexp");
        let negated = (is || follows) && self.take_any(&["not", "!"]).is_some();
        let test = if is {
            match self.take_any(&["null", "unknown", "true", "false", "distinct from"]) {
                Some("distinct from") => {
                    let args = vec![value, self.operand()?];
                    let same = self.apply(start, "<=>", args);
                    return Ok(self.negate_if(!negated, start, same));
                }
                Some("true") => self.apply(start, "is true", vec![value]),
                Some("false") => self.apply(start, "is false", vec![value]),
                Some(_) => self.apply(start, "isnull", vec![value]),
                None => return Err(self.expected("`null`, `true`, `false` or `distinct from`")),
            }
        } else {
            match self.take_any(&["between", "in", "like", "ilike", "rlike", "regexp"]) {
                None => return Ok(value),
                Some("between") => {
                    let low = self.operand()?;
                    self.expect("and")?;
                    let args = vec![value, low, self.operand()?];
                    self.apply(start, "between", args)
                }
                Some("in") => self.membership(start, value)?,
                Some(word) => return self.pattern(start, word, value, negated),
            }
        };
        Ok(self.negate_if(negated, start, test))
    }

    fn membership(&mut self, start: usize, value: Expr) -> Result<Expr> {
        if self.sees_bracketed_query() {
            let query = self.bracketed(Self::query)?;
            return Ok(self.node(start, Kind::In(Box::new(value), Box::new(query))));
        }
        let mut args = self.bracketed_list(Self::expression)?;
        args.insert(0, value);
        Ok(self.apply(start, "in", args))
    }

    fn pattern(&mut self, start: usize, word: &str, value: Expr, negated: bool) -> Result<Expr> {
        if self.word(1) == "("
            && let Some(quantifier) = self.take_any(&["any", "some", "all"])
        {
            let mut args = self.bracketed_list(Self::expression)?;
            args.insert(0, value);
            // `not like any` is true where `like all` is false.
            let name = format!("{word} {}", if (quantifier == "all") != negated { "all" } else { "any" });
            let test = self.apply(start, &name, args);
            return Ok(self.negate_if(negated, start, test));
        }
        let mut args = vec![value, self.operand()?];
        if self.take("escape") {
            args.push(self.primary()?);
        }
        Ok(self.negate_if(negated, start, self.apply(start, word, args)))
    }

    /// An expression with no `and`, `or`, `not` or predicate at its top.
    pub fn operand(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr> {
        let start = self.span().start;
        let (first, mut links) = (self.unary()?, Vec::new());
        while let Some((level, operator)) = self.operator().filter(|(level, _)| *level >= loosest) {
            self.take(operator);
            if level == 0 && matches!(self.word(0), "any" | "all" | "some") && self.word(2) == "select" {
                let error = SqlError::unsupported("a comparison with `any` or `all`").at(&self.span());
                return Err(error.help("write `in`, `exists`, or compare with the subquery's `min` or `max`"));
            }
            let right = self.binary(level + 1)?;
            let name = match operator {
                "!=" => "<>",
                "==" => "=",
                "! <" => ">=",
                "! >" => "<=",
                "< <" => "shiftleft",
                "> >" => "shiftright",
                "> > >" => "shiftrightunsigned",
                other => other,
            };
            links.push((Name { text: name.to_owned(), span: self.since(start) }, right));
        }
        self.linked(first, links)
    }

    /// Applies operators from the left. The span of each runs from the first operand to the end of its own.
    fn linked(&self, mut left: Expr, links: Vec<(Name, Expr)>) -> Result<Expr> {
        let names = links.iter().map(|(name, _)| &name.text);
        let depth = names.dedup_by(|left, right| *left == "||" && *right == "||").count();
        if let Some((last, _)) = links.last().filter(|_| depth > MAX_NESTED_OPERATORS) {
            let span = last.span.clone();
            if links.len() > MAX_OPERATORS {
                let message = format!("this has more than {MAX_OPERATORS} operators in a row");
                return Err(SqlError::new(ErrorKind::TooLarge, message).at(&span).help("compute it in parts"));
            }
            return Ok(Expr { kind: Kind::Chain(Box::new(left), links), span });
        }
        for (name, right) in links {
            let span = name.span.clone();
            match &mut left.kind {
                Kind::Call(call) if name.text == "||" && call.name.text == "||" => call.args.push(right),
                _ => left = Expr { kind: Kind::Call(Box::new(Call::new(name, vec![left, right]))), span: span.clone() },
            }
            left.span = span;
        }
        Ok(left)
    }

    fn operator(&self) -> Option<(usize, &'static str)> {
        if !matches!(self.word(0), "div") && !matches!(self.peek(0), Lexeme::Symbol(symbol) if !",)".contains(symbol)) {
            return None;
        }
        let mut levels = LEVELS.iter().enumerate().rev();
        levels.find_map(|(level, operators)| Some((level, *operators.iter().find(|operator| self.sees(operator))?)))
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.span().start;
        let name = match self.word(0) {
            "-" if !matches!(self.peek(1), Lexeme::Number(_)) => "negative",
            "+" => "positive",
            "~" => "~",
            _ => return self.postfix(),
        };
        self.at += 1;
        let operand = self.nested(Self::unary)?;
        Ok(self.apply(start, name, vec![operand]))
    }

    fn postfix(&mut self) -> Result<Expr> {
        let (start, depth) = (self.span().start, self.depth);
        let mut value = self.primary()?;
        while let Some(symbol) = self.take_any(&["[", ".", "::", ":"]) {
            self.deepen()?;
            value = match symbol {
                "[" => {
                    let index = self.expression()?;
                    self.expect("]")?;
                    self.apply(start, "[]", vec![value, index])
                }
                "." => {
                    let name = self.name()?;
                    self.node(start, Kind::Field(Box::new(value), name))
                }
                "::" => {
                    let to = self.type_name()?;
                    self.node(start, Kind::Cast { value: Box::new(value), to, lenient: false })
                }
                _ => {
                    let path = self.json_path()?;
                    self.apply(start, ":", vec![value, path])
                }
            };
        }
        if self.sees("collate") && self.sees_name(1) && !matches!(self.word(1), "from" | "as") {
            return Err(SqlError::unsupported("a collation").at(&self.span()).help("compare lower(…) of both sides"));
        }
        self.depth = depth;
        Ok(value)
    }

    /// What follows the `:` in `payload:items[0].name`, as the path `$['items'][0]['name']`.
    fn json_path(&mut self) -> Result<Expr> {
        let (start, mut path) = (self.span().start, String::from("$"));
        loop {
            if self.take("[") {
                path += &match self.peek(0).clone() {
                    Lexeme::Number(index) => format!("[{index}]"),
                    Lexeme::Text(name) => format!("['{name}']"),
                    _ => return Err(self.expected("an index or a name in quotes")),
                };
                self.at += 1;
                self.expect("]")?;
            } else if path == "$" || self.take(".") {
                // Even in backticks, a dot starts another step.
                path.extend(self.name()?.text.split('.').map(|name| format!("['{name}']")));
            } else {
                return Ok(self.node(start, Kind::Literal(ScalarValue::Utf8(Some(path)), None)));
            }
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.span().start;
        if let Some(literal) = self.literal()? {
            return Ok(self.node(start, literal));
        }
        let kind = match (self.word(0), self.word(1)) {
            ("(", _) => return self.parenthesized(),
            ("*", _) => self.star(Vec::new())?,
            ("case", next) if !matches!(next, "," | ")" | "from" | "as" | ".") => self.case()?,
            ("select" | "from" | "where" | "when" | "then" | "else" | "and" | "or" | "as" | "having", next)
                if next != "." && next != "," && next != "(" =>
            {
                return Err(self.expected("an expression"));
            }
            (_, "->") => self.lambda()?,
            (_, "(") if self.sees_name(0) => return self.call(),
            _ if self.sees_name(0) => {
                let path = self.path()?;
                if self.word(1) == "*" && self.take(".") { self.star(path)? } else { Kind::Path(path) }
            }
            _ => {
                let Lexeme::Parameter(name) = self.peek(0).clone() else {
                    let error = self.expected("an expression");
                    return Err(match self.word(0) {
                        "[" => error.help("quote a name with backticks, and make an array with array(…)"),
                        ":" | "{" => error.help("a parameter is written @name"),
                        _ => error,
                    });
                };
                self.at += 1;
                Kind::Parameter(name)
            }
        };
        Ok(self.node(start, kind))
    }

    fn star(&mut self, qualifier: Vec<Name>) -> Result<Kind> {
        self.expect("*")?;
        let excepts = self.sees("except (") && !matches!(self.word(2), "select" | "(") && self.take("except");
        Ok(Kind::Star { qualifier, except: if excepts { self.bracketed_list(Self::path)? } else { Vec::new() } })
    }

    fn lambda(&mut self) -> Result<Kind> {
        let names = if self.sees("(") { self.bracketed_list(Self::name)? } else { vec![self.name()?] };
        self.expect("->")?;
        Ok(Kind::Lambda(names, Box::new(self.expression()?)))
    }

    fn parenthesized(&mut self) -> Result<Expr> {
        let start = self.span().start;
        let kind = if self.sees_bracketed_query() {
            Kind::Scalar(Box::new(self.bracketed(Self::query)?))
        } else if self.sees_name(1) && self.word(self.closing(0) + 1) == "->" {
            self.lambda()?
        } else {
            let mut items = self.bracketed_list(Self::argument)?;
            if items.len() == 1 { items.remove(0).kind } else { Kind::Row(items) }
        };
        Ok(self.node(start, kind))
    }

    fn case(&mut self) -> Result<Kind> {
        self.expect("case")?;
        let operand = if self.sees("when") { None } else { Some(Box::new(self.expression()?)) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.sees("when") {
            self.expect("when")?;
            let condition = self.expression()?;
            self.expect("then")?;
            branches.push((condition, self.expression()?));
        }
        let otherwise = if self.take("else") { Some(Box::new(self.expression()?)) } else { None };
        self.expect("end")?;
        Ok(Kind::Case { operand, branches, otherwise })
    }

    /// A bare word, such as the unit in `extract(year from …)`, as a string.
    pub fn keyword_argument(&mut self) -> Result<Expr> {
        let span = self.span();
        let (Lexeme::Word(text) | Lexeme::Text(text)) = self.peek(0).clone() else {
            return Err(self.expected("a unit, such as `year`"));
        };
        self.at += 1;
        Ok(Expr { kind: Kind::Literal(ScalarValue::Utf8(Some(text)), None), span })
    }
}
