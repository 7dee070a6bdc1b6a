//! `medal query`.

use crate::harness::Project;

#[test]
fn each_format_spells_values_as_spark_does() {
    let project = Project::empty();
    let sql = "select 1 as A, 1.50 as b, 2.5d as c, double('NaN') as d, true as e, null as f, 'x,\"y\"\\n' as g, date'2026-03-01' as h";
    let output = |format| project.medal(&["query", "--format", format, sql]).stdout;
    assert_eq!(
        output("json"),
        "{\"A\":1,\"b\":\"1.50\",\"c\":2.5,\"d\":\"NaN\",\"e\":true,\"f\":null,\"g\":\"x,\\\"y\\\"\\n\",\"h\":\"2026-03-01\"}\n"
    );
    assert_eq!(output("csv"), "A,b,c,d,e,f,g,h\n1,1.50,2.5,NaN,true,,\"x,\"\"y\"\"\n\",2026-03-01\n");
    assert_eq!(
        output("table"),
        "A     b    c    d  e     f     g        h\n1  1.50  2.5  NaN  true  NULL  x,\"y\"\\n  2026-03-01\n"
    );
    project.medal(&["query", "select * from silver.t"]).says("medal apply");
    assert!(!project.path("lake").exists());
}

#[test]
fn at_shows_silver_as_it_then_stood() {
    let project = Project::one_source();
    project.write("in/2026-01-01.csv", "id,name\n1,a\n").write("in/2026-01-03.csv", "id,name\n1,b\n2,c\n").run("apply");
    let sql = "select name, sys_isactive, sys_validto, @loaddatetime as t from silver.t";
    assert_eq!(
        project.medal(&["query", "--format", "json", "--at", "2026-01-02 12:00", sql]).rows(),
        ["a|true|9999-12-31 00:00:00|2026-01-02 12:00:00"]
    );
    assert_eq!(project.rows("select @loaddatetime as t"), ["2026-01-03 00:00:00"]);
    project.medal(&["query", "select nmae from silver.t"]).says("name");
    project.exits(2, "query --at yesterday 1").says("2026-03-01");
}

#[test]
fn an_interval_is_spelled_with_its_own_fields() {
    let sql = "select date'2026-03-04' - date'2026-03-01' as a, interval 14 months as b, array(interval 2 hours) as c";
    assert_eq!(Project::empty().rows(sql), ["INTERVAL '3' DAY|INTERVAL '14' MONTH|[INTERVAL '02' HOUR]"]);
}

#[test]
fn a_long_sum_and_nested_coalesce_are_loaded_and_traced() {
    let project = Project::one_source();
    let name = (0..40).fold("name".to_owned(), |inner, _| format!("coalesce(nullif({inner}, 'x'), string(amount))"));
    let sql =
        format!("select id, {name} as label, id{} as total from silver.t where sys_isactive", " + id".repeat(999));
    project.write(
        "gold/f.toml",
        format!(
            "kind = 'fact'\nschema = {{ id = 'int', label = 'string', total = 'int' }}\nmapping.sql = \"{sql}\"\n\
             write.key = ['id']"
        ),
    );
    project.write("in/2026-01-01.csv", "id,name,amount\n1,a,1\n2,x,2\n").run("apply");
    project.write("in/2026-01-02.csv", "id,name,amount\n1,a,1\n2,x,3\n").run("run");
    assert_eq!(project.rows("select * from gold.f"), ["1|a|1000", "2|3.00|2000"]);
    project.run("lineage --column silver.t.amount").says("label").omits("total");
}
