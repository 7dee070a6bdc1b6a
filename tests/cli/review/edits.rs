//! Over random edits, `apply` rebuilds the tables that `plan` named and no others, and their rows are right.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::Value;

use super::json;
use crate::harness::Project;
use crate::laws::seeds;

const VALUES: [&str; 3] = ["a", "b", "c"];
const WRITES: [&str; 6] = [
    "key = ['id']",
    "pattern = 'truncate-insert'",
    "key = ['id']\npattern = 'insert'",
    "key = ['id']\nscd_columns = ['a']",
    "key = ['id']\nscd_columns = ['a', 'b']",
    "every = 'day'\nfrom = 2026-01-01",
];

#[derive(Debug)]
struct Model {
    /// `None` reads the source.
    parent: Option<usize>,
    write: &'static str,
    /// For each of its values, the parent's that it is made from, and what is added to that.
    values: [(&'static str, u32); 3],
    has_extra_column: bool,
    least_id: u32,
    /// Only the first day has a row that breaks it.
    has_check: bool,
    spelling: usize,
}

impl Model {
    fn manifest(&self, models: &[Self]) -> String {
        let from = match self.parent {
            None => "silver.t where sys_isactive and not sys_isdeleted".to_owned(),
            Some(parent) if models[parent].write.contains("scd") => format!("gold.m{parent} where sys_isactive"),
            Some(parent) => format!("gold.m{parent} where true"),
        };
        let value = |(name, (from, added))| format!(", cast({from} + {added} as int) as {name}");
        let values: String = VALUES.into_iter().zip(self.values).map(value).collect();
        let (extra, column) = if self.has_extra_column { (", 1 as extra", ", extra = 'int'") } else { ("", "") };
        let sql = format!("select id{values}{extra} from {from} and id >= {}", self.least_id);
        let sql = ["{}", "select * from ({}) q"][self.spelling].replace("{}", &sql);
        let kind = if self.write.contains("every") { "snapshot" } else { "fact" };
        let check = if self.has_check { "[[expect]]\nname = 'small'\ncheck = 'a < 500'\naction = 'fail'" } else { "" };
        format!(
            "kind = '{kind}'\nschema = {{ id = 'int', a = 'int', b = 'int', c = 'int'{column} }}\n\
             mapping.sql = '{sql}'\n[write]\n{}\n{check}",
            self.write
        )
    }
}

#[derive(Debug)]
struct Manifests {
    models: Vec<Model>,
    source_types: [&'static str; 3],
    declares_note: bool,
}

impl Manifests {
    fn random(rng: &mut StdRng) -> Self {
        let mut models = Vec::<Model>::new();
        for _ in 0..7 {
            let parents = (0..models.len()).filter(|parent| !models[*parent].write.contains("every"));
            // Two columns are seldom read, so that many edits stop short of a table.
            let values = [(); 3].map(|()| (*["a", "a", "a", "a", "b", "c"].choose(rng).unwrap(), 0));
            let (parent, write) = (parents.choose(rng).filter(|_| rng.random_bool(0.8)), *WRITES.choose(rng).unwrap());
            models.push(Model {
                parent,
                write,
                values,
                has_extra_column: false,
                least_id: 0,
                has_check: false,
                spelling: 0,
            });
        }
        Self { models, source_types: ["int"; 3], declares_note: false }
    }

    fn edit(&mut self, rng: &mut StdRng) {
        let (model, column) = (self.models[..5].choose_mut(rng).unwrap(), rng.random_range(0..3));
        match rng.random_range(0..9) {
            0..=2 => model.values[column].1 += 1,
            3 => model.has_extra_column ^= true,
            4 => model.least_id += 1,
            5 => model.spelling ^= 1,
            6 if model.write.contains("scd") => model.has_check ^= true,
            6 | 7 => self.source_types[column] = if self.source_types[column] == "int" { "bigint" } else { "int" },
            _ => self.declares_note ^= true,
        }
    }

    fn write(&self, project: &Project) {
        let ([a, b, c], note) = (self.source_types, if self.declares_note { ", note = 'string'" } else { "" });
        let columns = format!("bronze.columns = {{ id = 'int', a = '{a}', b = '{b}', c = '{c}'{note} }}");
        let source = "source = { files = 'in/{yyyy-MM-dd}.csv', load = 'full' }\nsilver.key = ['id']";
        project.write("sources/t.toml", format!("{source}\n{columns}"));
        for (number, model) in self.models.iter().enumerate() {
            project.write(&format!("gold/m{number}.toml"), model.manifest(&self.models));
        }
    }
}

fn tables<'a>(entries: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    entries.map(|entry| entry["table"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn apply_rebuilds_what_the_plan_named_and_nothing_else() {
    let mut spared = 0;
    for seed in seeds(0..4) {
        let (mut rng, project) = (StdRng::seed_from_u64(seed), Project::empty());
        let mut manifests = Manifests::random(&mut rng);
        for (day, first) in [(1, "1,900,1,1"), (2, "1,2,1,3"), (3, "1,2,5,4")] {
            let rows = format!("id,a,b,c,note\n{first},x\n2,{day},7,7,y\n{},3,3,3,z\n", day + 2);
            project.write(&format!("in/2026-01-0{day}.csv"), rows);
        }
        manifests.write(&project);
        project.run("apply");
        for _ in 0..6 {
            manifests.edit(&mut rng);
            manifests.write(&project);
            let (plan, context) = (json(&project, "plan"), format!("seed {seed}: {manifests:?}"));
            let changes = plan["changes"].as_array().unwrap().iter();
            let is_work =
                |change: &&Value| change["action"] != "alter" || change["work"].as_str().unwrap().contains("evaluated");
            let named = tables(changes.filter(is_work));
            let applied = project.medal(&["apply", "--allow-destructive", "--log-format", "json"]);
            let run: Value = serde_json::from_str(&applied.stdout).unwrap();
            if applied.code != 0 {
                // An `insert` table keeps the first day's row, which a check downstream then refuses.
                assert!(applied.stdout.contains("break the expectation"), "{context}\n{}", applied.stderr);
                manifests.models.iter_mut().for_each(|model| model.has_check = false);
                continue;
            }
            assert_eq!(tables(run["steps"].as_array().unwrap().iter()), named, "{context}\n{plan:#}\n{run:#}");
            let is_named = |number: usize| named.contains(&format!("gold.m{number}"));
            let reads_a_named = |model: &Model| model.parent.map_or(named.contains("silver.t"), is_named);
            spared += (0..)
                .zip(&manifests.models)
                .filter(|(number, model)| !is_named(*number) && reads_a_named(model))
                .count();
            project.run("run").says("nothing is new");
            let verified = project.medal(&["verify"]);
            assert_eq!(verified.omits("not checked").code, 0, "{context}\n{}", verified.stdout);
        }
    }
    assert!(spared >= 5, "only {spared} readers of a rebuilt table were left alone");
}
