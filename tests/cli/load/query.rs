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
