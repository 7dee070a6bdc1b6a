//! The project that the tests start from, and vary.

use std::collections::BTreeMap;

use medal_compiler::{Compilation, Diagnostic, compile};
use medal_plan::Plan;
use miette::{GraphicalReportHandler, GraphicalTheme};

pub const CUSTOMER: &str = "sources/customer.toml";
pub const SALE: &str = "sources/sale.toml";
pub const DIMENSION: &str = "gold/dimCustomer.toml";
pub const FACT: &str = "gold/factSale.toml";
pub const TOTALS: &str = "gold/totals.toml";

const FILES: [(&str, &str); 8] = [
    ("medal.toml", "name = \"shop\"\n"),
    (
        CUSTOMER,
        r#"[source]
files = "in/customer_{yyyy-MM-dd}.csv"
load = "full"

[bronze.columns]
ID = "int"
NAME = "string"
EMAIL = { type = "string", pii = true }
BLOCKED = "int"
BOSS = "int"
SINCE = { type = "date" }

[silver]
key = ["ID"]
"#,
    ),
    (
        SALE,
        r#"[source]
files = "in/sale_{yyyy-MM-dd}.csv"
load = "changes"

[bronze.columns]
DOC = "string not null"
LINE = "int not null"
CUSTOMER = "int"
DAY = "date"
AMOUNT = "decimal(9,2)"

[silver]
key = ["DOC", "LINE"]
"#,
    ),
    (
        DIMENSION,
        r#"kind = "dimension"

[schema]
CustomerKey = "string not null"
Name = "string"
Status = { type = "string" }

[mapping]
sql = """
select sha2(concat_ws('~', c.id), 256) as CustomerKey
     , c.name as Name
     , case when c.blocked = 0 then 'Active' else 'Blocked' end as Status
from   silver.customer c
where  c.sys_validfrom <= @loaddatetime and @loaddatetime < c.sys_validto
"""

[write]
key = ["CustomerKey"]
"#,
    ),
    (
        FACT,
        r#"kind = "fact"

[schema]
SaleKey = "string not null"
CustomerKey = { type = "string not null", references = "dimCustomer" }
Day = "date"
Amount = "decimal(9,2)"

[mapping]
sql = """
select sha2(concat_ws('~', s.doc, s.line), 256) as SaleKey
     , sha2(concat_ws('~', s.customer), 256) as CustomerKey
     , s.day as Day
     , s.amount as Amount
from   silver.sale s
where  s.sys_isactive
"""

[write]
key = ["SaleKey"]
"#,
    ),
    (
        TOTALS,
        r#"kind = "aggregate"

[schema]
Day = "date"
Amount = "decimal(19,2)"

[mapping]
sql = "select Day, sum(Amount) as Amount from gold.factSale group by Day"

[write]
pattern = "truncate-insert"
"#,
    ),
    ("consumers/revenue.toml", "owner = \"finance\"\nreads = [\"gold.totals\"]\n"),
    ("consumers/statuses.toml", "reads = [\"gold.dimCustomer.Status\"]\n"),
];

#[derive(Clone)]
pub struct Shop(pub BTreeMap<String, Vec<u8>>);

pub fn shop() -> Shop {
    Shop(FILES.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect())
}

impl Shop {
    pub fn text(&self, path: &str) -> &str {
        str::from_utf8(&self.0[path]).unwrap()
    }

    pub fn write(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.insert(path.to_owned(), content.as_ref().to_vec());
        self
    }

    pub fn remove(mut self, path: &str) -> Self {
        self.0.remove(path).unwrap();
        self
    }

    pub fn edit(self, path: &str, old: &str, new: &str) -> Self {
        assert!(self.text(path).contains(old), "{path} lacks {old}");
        let edited = self.text(path).replacen(old, new, 1);
        self.write(path, edited)
    }

    pub fn append(self, path: &str, more: &str) -> Self {
        let longer = format!("{}{more}\n", self.text(path));
        self.write(path, longer)
    }

    /// Adds `gold.t`, of this kind, whose columns `K` and `V` are strings and whose key is `K`.
    pub fn mapping(self, kind: &str, sql: &str) -> Self {
        let schema = "[schema]\nK = \"string\"\nV = \"string\"\n[write]\nkey = [\"K\"]\n";
        self.write("gold/t.toml", format!("kind = \"{kind}\"\n{schema}[mapping]\nsql = '''\n{sql}\n'''\n"))
    }

    pub fn compile(&self) -> Compilation {
        compile(&self.0, None)
    }

    pub fn plan(&self) -> Plan {
        let compiled = self.compile();
        compiled.project.unwrap_or_else(|| panic!("{}", render(&compiled.diagnostics))).plan
    }

    pub fn codes(&self) -> Vec<&'static str> {
        self.compile().diagnostics.iter().map(|finding| finding.code.as_str()).collect()
    }
}

pub fn render(found: &[Diagnostic]) -> String {
    let handler =
        GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_wrap_lines(false).with_links(false);
    let mut text = String::new();
    found.iter().for_each(|finding| handler.render_report(&mut text, finding).unwrap());
    text
}
