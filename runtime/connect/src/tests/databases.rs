use medal_plan::{Database, Load, Origin};
use medal_read::testing::source;
use mysql_async::prelude::Queryable;

use super::{Puller, fresh_name, setting};

/// A session of the application that owns the table.
pub enum Session {
    Postgres(tokio_postgres::Client),
    MySql(mysql_async::Conn),
}

impl Session {
    pub async fn open(url: &str) -> Self {
        if url.starts_with("mysql") {
            return Self::MySql(mysql_async::Conn::from_url(format!("{url}?prefer_socket=false")).await.unwrap());
        }
        let (client, traffic) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(traffic);
        Self::Postgres(client)
    }

    pub async fn run(&mut self, sql: &str) {
        match self {
            Self::Postgres(client) => client.batch_execute(sql).await.unwrap(),
            Self::MySql(connection) => connection.query_drop(sql).await.unwrap(),
        }
    }
}

pub fn urls() -> impl Iterator<Item = String> {
    ["MEDAL_TEST_POSTGRES", "MEDAL_TEST_MYSQL"].into_iter().filter_map(setting)
}

pub fn puller(url: &str, table: &str, columns: &str, watermark: Option<(&str, u64)>) -> Puller {
    let mut source = source(columns);
    source.load = if watermark.is_some() { Load::Changes } else { Load::Full };
    let (watermark, overlap) = watermark.map(|(column, overlap)| (column.into(), overlap)).unzip();
    source.origin = Origin::Database(Database { connection: url.into(), table: table.into(), watermark, overlap });
    Puller::new(source)
}

/// Each case is a native type, a literal, and the type and value that reach bronze.
async fn check_types(url: &str, prelude: &str, cases: &[(&str, &str, &str)]) {
    let (table, mut session) = (fresh_name(), Session::open(url).await);
    let columns = itertools::join(cases.iter().enumerate().map(|(at, case)| format!("c{at:02} {} null", case.0)), ",");
    let [values, nulls] =
        [true, false].map(|is_set| itertools::join(cases.iter().map(|case| if is_set { case.1 } else { "null" }), ","));
    session
        .run(&format!("{prelude}; create table {table} ({columns}); insert into {table} values ({values}), ({nulls})"))
        .await;
    let outcome = puller(url, &table, "", None).try_pull().await.unwrap().unwrap();
    let row = format!(" {} c", outcome.rows[0]);
    for (at, (native, _, expected)) in cases.iter().enumerate() {
        let value = row.split_once(&format!(" c{at:02}=")).map_or("null", |(_, rest)| rest.split_once(" c").unwrap().0);
        assert_eq!(format!("{} {value}", outcome.types[&format!("c{at:02}")]), *expected, "{native}");
    }
    assert_eq!(outcome.rows[1], "");
}

#[tokio::test]
async fn postgres_types_are_exact() {
    let Some(url) = setting("MEDAL_TEST_POSTGRES") else { return };
    let cases = [
        ("boolean", "true", "boolean true"),
        ("smallint", "-32768", "smallint -32768"),
        ("bigint", "9223372036854775807", "bigint 9223372036854775807"),
        ("real", "1.2345678", "float 1.2345678"),
        ("float8", "0.1::float8 + 0.2", "double 0.30000000000000004"),
        ("float8", "'-infinity'", r#"double "-inf""#),
        (
            "numeric(38,10)",
            "1234567890123456789012345678.0123456789",
            "decimal(38,10) 1234567890123456789012345678.0123456789",
        ),
        ("numeric", "1.50", r#"string "1.50""#),
        ("money", "1234.5", "decimal(22,3) 1234.500"),
        ("text", "'Zoë 🙂'", r#"string "Zoë 🙂""#),
        ("text", "''", r#"string """#),
        ("bytea", r"'\x00ff'", r#"binary "AP8=""#),
        ("date", "'0001-01-01'", r#"date "0001-01-01""#),
        ("date", "'infinity'", r#"date "9999-12-31""#),
        ("timestamp", "'9999-12-31 23:59:59.999999'", r#"timestamp "9999-12-31T23:59:59.999999Z""#),
        ("timestamptz", "'2026-01-01 01:00+01'", r#"timestamp "2026-01-01T00:00:00Z""#),
        ("timestamptz", "'-infinity'", r#"timestamp "0001-01-01T00:00:00Z""#),
        ("interval", "'36 hours'", r#"string "PT36H""#),
        ("int[]", "array[1, null]", r#"string "[1,null]""#),
        ("jsonb", r#"'{"b":1,"a":2}'"#, r#"string "{\"a\": 2, \"b\": 1}""#),
        ("information_schema.cardinal_number", "7", "int 7"),
    ];
    check_types(&url, "select 1", &cases).await;
}

#[tokio::test]
async fn mysql_types_are_exact() {
    let Some(url) = setting("MEDAL_TEST_MYSQL") else { return };
    let cases = [
        ("boolean", "true", "tinyint 1"),
        ("bit(1)", "1", "boolean true"),
        ("bit(9)", "257", "decimal(20,0) 257"),
        ("tinyint unsigned", "255", "smallint 255"),
        ("int(5) zerofill", "42", "bigint 42"),
        ("bigint unsigned", "18446744073709551615", "decimal(20,0) 18446744073709551615"),
        ("year", "2026", "smallint 2026"),
        ("float", "1.2345678", "float 1.2345678"),
        ("double", "0.1e0 + 0.2e0", "double 0.30000000000000004"),
        ("decimal(9,2)", "-0.05", "decimal(9,2) -0.05"),
        ("decimal(65,1)", "1.5", r#"string "1.5""#),
        ("varchar(9) character set latin1", "'Zoë'", r#"string "Zoë""#),
        ("enum('point', 'unsigned')", "'point'", r#"string "point""#),
        ("blob", "x'00ff'", r#"binary "AP8=""#),
        ("date", "'0000-00-00'", "date null"),
        ("datetime(6)", "'9999-12-31 23:59:59.999999'", r#"timestamp "9999-12-31T23:59:59.999999Z""#),
        ("timestamp", "'2026-01-01 01:00:00'", r#"timestamp "2026-01-01T00:00:00Z""#),
        ("time", "'-838:59:59'", r#"string "-838:59:59""#),
        ("point", "point(1, 2)", r#"string "POINT(1 2)""#),
    ];
    check_types(&url, "set names utf8mb4; set sql_mode = '', time_zone = '+01:00'", &cases).await;
}

#[tokio::test]
async fn a_row_that_commits_late_is_caught_and_nothing_lands_twice() {
    for url in urls() {
        let (table, mut quick, mut slow) = (fresh_name(), Session::open(&url).await, Session::open(&url).await);
        quick.run(&format!("create table {table} (id int primary key, changed timestamp(6) null)")).await;
        let insert = |id, time| format!("insert into {table} values ({id}, '2026-01-01 {time}')");
        let mut puller = puller(&url, &table, "*id int", Some(("CHANGED", 60)));
        puller.source.drop = vec!["changed".into()];
        assert_eq!(puller.rows().await, None);
        slow.run(&format!("begin; {}", insert(2, "12:00:00.000001"))).await;
        quick.run(&[insert(1, "11:00:00"), insert(3, "12:01:00.000001")].join(";")).await;
        assert_eq!(puller.rows().await.unwrap(), ["id=1", "id=3"]);
        assert_eq!(puller.rows().await, None);
        slow.run("commit").await;
        let uncommitted = puller.position.clone();
        assert_eq!(puller.rows().await.unwrap(), ["id=2"]);
        puller.position = uncommitted;
        assert_eq!(puller.rows().await.unwrap(), ["id=2"]);
        quick.run(&format!("insert into {table} values (4, null); {}", insert(5, "13:00:00"))).await;
        assert_eq!(puller.rows().await.unwrap(), ["id=4", "id=5"]);
        assert_eq!(puller.rows().await, None);
    }
}

#[tokio::test]
async fn a_large_window_lands_again_only_when_it_changes() {
    for url in urls() {
        let (table, mut session) = (fresh_name(), Session::open(&url).await);
        let values = itertools::join((0..9_000).map(|id| format!("({id}, '2026-01-01')")), ",");
        session.run(&format!("create table {table} (id int, day date); insert into {table} values {values}")).await;
        let mut puller = puller(&url, &table, "*id int", Some(("day", 90_000)));
        assert_eq!(puller.rows().await.unwrap().len(), 9_000);
        assert_eq!(puller.rows().await, None);
        session.run(&format!("insert into {table} values (-1, '2026-01-02')")).await;
        assert_eq!(puller.rows().await.unwrap(), [r#"day="2026-01-02" id=-1"#]);
        session.run(&format!("insert into {table} values (-2, '2026-01-01')")).await;
        assert_eq!(puller.rows().await.unwrap().len(), 9_002);
        assert!(puller.position.unwrap().len() < 200);
    }
}

#[tokio::test]
async fn a_whole_table_lands_when_it_differs_and_names_stay_names() {
    for url in urls() {
        let quote = |name: &str| {
            if url.starts_with("mysql") {
                format!("`{}`", name.replace('`', "``"))
            } else {
                format!("\"{}\"", name.replace('"', "\"\""))
            }
        };
        let (name, column, mut session) =
            (format!("{} \"`'; --", fresh_name()), "a\"`'{} b", Session::open(&url).await);
        let table = quote(&name);
        session
            .run(&format!("create table {table} ({} smallint); insert into {table} values (1), (2)", quote(column)))
            .await;
        assert_eq!(puller(&url, &name, "", Some((column, 1 << 40))).rows().await.unwrap().len(), 2);
        let mut puller = puller(&url, &name, "", None);
        assert_eq!(puller.rows().await.unwrap(), [format!("{column}=1"), format!("{column}=2")]);
        assert_eq!(puller.rows().await, None);
        session.run(&format!("delete from {table}")).await;
        assert_eq!(puller.rows().await.unwrap(), [""; 0]);
    }
}

#[tokio::test]
async fn tls_checks_the_server() {
    for url in urls() {
        let (table, ca) = (fresh_name(), setting("MEDAL_TEST_CA").unwrap());
        Session::open(&url).await.run(&format!("create table {table} (id int); insert into {table} values (1)")).await;
        let with = |url: &str, settings: &str| puller(&format!("{url}?{settings}"), &table, "", None);
        let verified = format!("sslmode=verify-full&sslrootcert={ca}");
        assert_eq!(with(&url, &verified).rows().await.unwrap(), ["id=1"]);
        assert_eq!(with(&url, "sslmode=require").rows().await.unwrap(), ["id=1"]);
        with(&url, "sslmode=verify-full").assert_fails("sslrootcert=FILE").await;
        let by_another_name = url.replace("127.0.0.1", "localhost");
        with(&by_another_name, &verified).assert_fails("not valid for name").await;
        if url.starts_with("postgres") {
            let by_authority = format!("sslmode=verify-ca&sslrootcert={ca}");
            assert_eq!(with(&by_another_name, &by_authority).rows().await.unwrap(), ["id=1"]);
        }
    }
}

#[tokio::test]
async fn a_url_that_psql_takes_is_taken() {
    let Some(url) = setting("MEDAL_TEST_POSTGRES") else { return };
    let (table, passwords) = (fresh_name(), tempfile::NamedTempFile::new().unwrap());
    Session::open(&url).await.run(&format!("create table {table} (id int); insert into {table} values (1)")).await;
    let parsed = url::Url::parse(&url).unwrap();
    let (port, password) = (parsed.port().unwrap(), parsed.password().unwrap());
    let lines = format!("*:*:*:other:no\n127.0.0.1:{port}:*:medal:{}\n", setting("MEDAL_TEST_PASSWORD").unwrap());
    std::fs::write(passwords.path(), lines).unwrap();
    let hangs_up = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let down = hangs_up.local_addr().unwrap();
    tokio::spawn(async move { while hangs_up.accept().await.is_ok() {} });
    let urls = [
        format!("{url}?client_encoding=LATIN1&gssencmode=disable&keepalives_count=3&sslcompression=0&sslmode=allow"),
        format!("{url}?ssl=true&sslsni=0&ssl_max_protocol_version=TLSv1.2&channel_binding=require"),
        format!("{url}?target_session_attrs=primary&fallback_application_name=x&options=-c%20work_mem%3D8MB"),
        format!("postgres://medal:{password}@/postgres?host=127.0.0.1&port={port}"),
        format!("postgres://127.0.0.1?port={port}&dbname=postgres&user=medal&password={password}"),
        format!("postgres://medal@127.0.0.1:{port}/postgres?passfile={}", passwords.path().display()),
        format!("postgres://medal:{password}@{down},127.0.0.1:{port}/postgres?sslmode=disable"),
    ];
    for (place, url) in urls.iter().enumerate() {
        assert_eq!(puller(url, &table, "", None).rows().await.unwrap(), ["id=1"], "URL {place}");
    }
    puller(&format!("{url}?gssencmode=require"), &table, "", None).assert_fails("`gssencmode`").await;
}

#[tokio::test]
async fn a_failure_names_its_cause_and_no_secret() {
    for url in urls() {
        let table = fresh_name();
        Session::open(&url).await.run(&format!("create table {table} (id int, name text)")).await;
        puller(&url.replace("s3cret", "s3cret2"), &table, "", None).assert_fails("cannot connect").await;
        puller(&format!("{url}?s3cret=1"), &table, "", None).assert_fails("not a URL like").await;
        puller(&url, "absent", "", None).assert_fails("no table `absent`").await;
        puller(&url, &table, "", Some(("absent", 0))).assert_fails("correct `watermark`").await;
        puller(&url, &table, "", Some(("name", 0))).assert_fails("not a whole number").await;
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_is_an_error() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    for scheme in ["postgres", "mysql", "sqlserver"] {
        puller(&format!("{scheme}://u:s3cret@{address}/db"), "t", "", None).assert_fails("cannot connect").await;
    }
}

#[tokio::test]
async fn a_value_with_no_type_in_the_lake_can_be_read_as_text() {
    let Some(url) = setting("MEDAL_TEST_POSTGRES") else { return };
    let table = fresh_name();
    Session::open(&url).await.run(&format!("create table {table} as select 'NaN'::numeric(9,2) as v")).await;
    puller(&url, &table, "", None).assert_fails("`v` holds a value").await;
    assert_eq!(puller(&url, &table.to_uppercase(), "v string", None).rows().await.unwrap(), [r#"v="NaN""#]);
}
