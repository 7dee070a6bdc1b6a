//! What manifests become in the plan.

use medal_compiler::{Settings, compile, select};
use medal_plan::{Layer, Mapping, Origin, Plan};

use crate::project::*;

#[test]
fn the_plan_is_stable_and_reads_back() {
    let plan = shop().plan();
    assert_eq!(shop().codes(), [""; 0]);
    assert_eq!(Plan::from_json(&plan.to_json()).unwrap(), plan);
    // The fingerprints in this snapshot are those of deployed lakes: a change to one rewrites their tables.
    insta::assert_snapshot!(plan.to_json());
}

#[test]
fn files_as_windows_saves_them_give_the_same_plan() {
    let windows = shop().0.into_iter().map(|(path, text)| {
        (path, format!("\u{feff}{}", String::from_utf8(text).unwrap().replace('\n', "\r\n")).into_bytes())
    });
    assert_eq!(Shop(windows.collect()).plan().to_json(), shop().plan().to_json());
}

#[test]
fn a_table_kept_by_hand_is_matched_by_name_and_typed() {
    let manifest = "kind = \"dimension\"\n[schema]\nCode = \"string\"\nRate = \"decimal(4,2)\"\n\
                    [mapping]\nfile = \"rates.csv\"\n[write]\nkey = [\"Code\"]";
    let with = |csv: &str| shop().write("gold/fx/dimRate.toml", manifest).write("gold/fx/rates.csv", csv);
    let plan = with("\u{feff}rate, CODE\r\n1.10,\"E,R\"\r\n\r\n,USD\r\n").plan();
    let rows = vec![vec![Some("E,R".into()), Some("1.10".into())], vec![Some("USD".into()), None]];
    assert_eq!(plan.model(&"gold.dimrate".parse().unwrap()).unwrap().mapping, Mapping::Rows(rows));
    let saved_abroad = with("Rates\n\nCode;Rate;\nEUR;1,10;\n").plan();
    let rows = vec![vec![Some("EUR".into()), Some("1.10".into())]];
    assert_eq!(saved_abroad.model(&"gold.dimrate".parse().unwrap()).unwrap().mapping, Mapping::Rows(rows));
    for other_columns in ["", "Code\nEUR", "Code,Rate,Note\nEUR,1,a", "Code,Rate,rate\nEUR,1,1", "EUR,1"] {
        assert_eq!(with(other_columns).codes(), ["schema-mismatch"], "{other_columns}");
    }
    assert_eq!(with("Code,Rate\nEUR,1.239\n,1\nUSD,1,2\n").codes(), ["invalid-value"; 3]);
    assert_eq!(with("Code,Rate\nEUR,\"1\nUSD,2\n").codes(), ["invalid-value"]);
    assert_eq!(with("").edit("gold/fx/dimRate.toml", "rates.csv", "../../../x.csv").codes(), ["invalid-value"]);
}

#[test]
fn an_environment_has_its_own_lake_and_variables() {
    let settings = "layers = { gold = \"apart\" }\n[vars]\nlanding = \"in\"\nlimit = 1\n\
                    [env.prod]\nlake = \"s3://lake/${landing}\"\nvars = { landing = \"drop\", limit = 2.50 }\n\
                    [env.dev]\nupstream = \"prod\"";
    let project = shop().append("medal.toml", settings).edit(SALE, "in/", "${landing}/${env:TEAM}/").edit(
        FACT,
        "[schema]",
        "[parameters]\nLimit = \"${limit}\"\n[schema]",
    );
    let dev = compile(&project.0, Some("dev")).project.unwrap();
    let Origin::Files(files) = &dev.plan.sources[1].origin else { panic!() };
    assert_eq!(files.pattern, "drop/${env:TEAM}/sale_{yyyy-MM-dd}.csv");
    let limit = &dev.plan.models[1].parameters["limit"];
    assert_eq!((limit.data_type.as_str(), limit.text.as_str()), ("decimal(3,2)", "2.50"));
    assert_eq!(
        (dev.settings.storage.lake.as_str(), dev.settings.storage.layers[&Layer::Gold].as_str()),
        ("lake", "apart")
    );
    let prod = Settings::read(&project.write(FACT, "broken").0, Some("prod")).unwrap().storage;
    assert_eq!((prod.lake.as_str(), prod.layers.len()), ("s3://lake/drop", 0));
    assert_eq!(dev.settings.upstream, Some(prod));
    assert_eq!(shop().append("medal.toml", "[env.prod]\n[env.dev]\nupstream = \"prod\"").codes(), ["invalid-value"]);
}

#[test]
fn keys_that_do_not_go_together_are_refused() {
    let refused = [
        (shop().append(CUSTOMER, "ignore = [\"id\"]"), "invalid-value"),
        (shop().append(SALE, "covers = \"true\""), "misplaced-key"),
        (shop().append(SALE, "valid_from = \"LINE\""), "invalid-value"),
        (shop().append(SALE, "order_by = [\"SEQ\"]"), "unknown-column"),
        (shop().edit(SALE, "\"changes\"", "\"append\""), "misplaced-key"),
        (shop().edit(SALE, "[\"DOC\", \"LINE\"]", "[]"), "invalid-value"),
        (shop().edit(SALE, "DAY =", "Sys_IsActive = \"int\"\nDAY ="), "invalid-name"),
        (shop().edit(SALE, "DAY =", "day = \"int\"\nDAY ="), "duplicate-name"),
        (shop().edit(SALE, "{yyyy-MM-dd}", "{yyyy-mm-dd}"), "invalid-value"),
        (shop().edit(SALE, "load", "max_rejects = 50\nload"), "invalid-value"),
        (shop().edit(SALE, "load", "timezone = \"Amsterdam\"\nload"), "invalid-value"),
        (shop().edit(SALE, "load", "topic = \"t\"\nload"), "misplaced-key"),
        (shop().edit(SALE, "[bronze.columns]", "[bronze]\ndrop = [\"day\"]\n[bronze.columns]"), "invalid-value"),
        (shop().edit(FACT, "key = [\"SaleKey\"]", ""), "missing-key"),
        (shop().append(FACT, "every = \"day\""), "misplaced-key"),
        (shop().append(DIMENSION, "scd_columns = [\"CustomerKey\"]"), "invalid-value"),
        (shop().edit(FACT, "\"fact\"", "\"pre\""), "invalid-name"),
        (shop().edit(FACT, "\"dimCustomer\"", "\"totals\""), "invalid-reference"),
        (shop().edit(FACT, "[schema]", "[parameters]\nx = \"${env:X}\"\n[schema]"), "invalid-value"),
        (shop().append(FACT, "[[test]]\nname = \"t\"\ngiven.silver.customer = []\nexpect = []"), "unknown-table"),
        (shop().append(FACT, "[[test]]\nname = \"t\"\nexpect = [{ Amount = \"a lot\" }]"), "invalid-value"),
        (
            shop().edit(
                SALE,
                "DAY =",
                &(0..2000).map(|n| format!("c{n} = \"int\"\n")).chain(["DAY =".into()]).collect::<String>(),
            ),
            "too-large",
        ),
    ];
    for (index, (project, code)) in refused.into_iter().enumerate() {
        assert_eq!(project.codes(), [code], "case {index}:\n{}", render(&project.compile().diagnostics));
    }
}

#[test]
fn selectors_follow_the_graph() {
    let plan = shop().plan();
    let chosen =
        |text: &str| select(&plan, &[text]).unwrap().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    assert_eq!(chosen("GOLD.factsale"), "gold.factSale");
    assert_eq!(chosen("+gold.dimCustomer"), "bronze.customer silver.customer gold.dimCustomer");
    assert_eq!(chosen("silver.customer+"), "silver.customer gold.dimCustomer gold.factSale gold.totals");
    assert_eq!(chosen("1+totals silver.c*r+1"), "silver.customer gold.dimCustomer gold.factSale gold.totals");
    assert_eq!(chosen("gold.*,silver.sale+"), "gold.factSale gold.totals");
    assert_eq!(select(&plan, &["gold.factSales"]).unwrap_err().to_string(), "`gold.factSales` selects no table");
}

#[test]
fn a_share_reads_back_from_the_plan_exactly() {
    for share in ["33.3%", "12.3%", "0.07%", "99.9%", "9.2%", "1.1%"] {
        let plan = shop().edit(CUSTOMER, "load", &format!("max_rejects = \"{share}\"\nload")).plan();
        assert_eq!(medal_plan::Plan::from_json(&plan.to_json()).unwrap(), plan, "{share}");
    }
}

#[test]
fn medals_own_column_names_are_refused() {
    let in_silver = |name: &str| {
        let table = format!("[schema]\n{name} = \"int\"\n[mapping]\nsql = \"select 1 as {name}\"\n");
        let rest = "[write]\npattern = \"truncate-insert\"\n[rules]\nlogic-in-silver = \"allow\"";
        shop().write("silver/derived.toml", table + rest)
    };
    for name in ["_medal_x", "_Source", "sys_timestamp"] {
        assert_eq!(shop().edit(CUSTOMER, "BOSS", name).codes(), ["invalid-name"], "{name}");
        assert_eq!(in_silver(name).codes(), ["invalid-name"], "{name}");
    }
    let in_gold =
        |name| shop().edit(DIMENSION, "Name =", &format!("{name} =")).edit(DIMENSION, "as Name", &format!("as {name}"));
    assert_eq!(in_gold("_MEDAL_x").codes(), ["invalid-name"]);
    assert_eq!(in_gold("_source").codes(), [""; 0]);
}
