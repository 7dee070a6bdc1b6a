//! A new user's first steps.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod github;
mod import;

use std::process::Command;

use crate::harness::{Outcome, Project, repository};

fn text(project: &Project, path: &str) -> String {
    std::fs::read_to_string(project.path(path)).unwrap()
}

#[test]
fn a_new_project_works_and_is_never_written_over() {
    let project = Project::empty();
    project.exits(1, "init").says("medal.toml is there already");
    assert!(!project.path("sources").exists());
    project.run("init shop").says("medal apply");
    project.run("-C shop validate").says("shop is valid: 2 sources");
    project.run("-C shop apply");
    project.run("-C shop verify");
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let project = Project::empty();
    let (help, completions) = (project.run("--help").stdout, project.run("completions bash"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands: Vec<&str> = commands.filter(|command| *command != "help").collect();
    assert!(commands.len() > 15, "{help}");
    for command in commands {
        project.run(&format!("{command} --help")).says("Example").says(&format!("  medal {command}"));
        completions.says(&format!("medal,{command})"));
    }
}

/// Its `sh` blocks run as one script, and each `text` block must be in what they print.
#[test]
fn the_tutorial_can_be_followed() {
    let tutorial = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let blocks =
        |kind: &'static str| tutorial.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(kind));
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_medal")).parent().unwrap().display();
    let (script, scratch) =
        (format!("PATH='{folder}':$PATH\n{}", blocks("sh\n").collect::<String>()), tempfile::tempdir().unwrap());
    let outcome =
        Outcome::of(Command::new("bash").args(["-ec", &script]).current_dir(&scratch).env_remove("MEDAL_LAKE"));
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
    assert!(blocks("text\n").count() > 2);
    blocks("text\n").for_each(|shown| _ = outcome.says(shown));
}

#[test]
fn the_recipes_are_one_project_that_loads() {
    let (recipes, project) =
        (std::fs::read_to_string(repository().join("docs/recipes.md")).unwrap(), Project::example());
    let blocks = recipes.split("```").skip(1).step_by(2);
    let named = blocks.filter_map(|block| block.strip_prefix("toml\n# ")?.split_once('\n'));
    named.for_each(|(path, manifest)| _ = project.write(path, manifest));
    project.write(
        "landing/rates/2026-01-01.csv",
        "currency,valid_from,per_euro\nUSD,2025-01-01,1.1\nUSD,2026-03-01,1.25\n",
    );
    project.write("landing/webshop/2026-01-01.csv", "id,erp_number,name\n1,C10042,acme\n2,,Newcomer\n");
    project.run("validate").omits("warning");
    project.run("apply");
    assert_eq!(project.rows("select distinct Rate from gold.factSalesInDollars"), ["1.100000", "1.250000"]);
    assert_eq!(
        project.rows("select Systems from gold.dimParty where PartyId in ('erp:C10042', 'web:2')"),
        ["erp, web", "web"]
    );
}
