//! The workflows of `medal init --github`.

use super::*;
use crate::harness::skip;

fn repository_with_workflows() -> Project {
    let project = Project::empty();
    assert_eq!(Outcome::of(Command::new("git").arg("init").current_dir(project.path(""))).code, 0);
    project.run("init data/shop");
    project.run("-C data/shop init --github");
    project
}

#[test]
fn the_workflows_pass_actionlint() {
    let project = repository_with_workflows();
    assert!(text(&project, ".github/workflows/medal-deploy.yml").contains("MEDAL_PROJECT: \"./data/shop\""));
    let Some(actionlint) = std::env::var_os("MEDAL_TEST_ACTIONLINT") else {
        return skip("MEDAL_TEST_ACTIONLINT is not set");
    };
    project.copy_in(&repository().join(".github"), ".github");
    let linted = Outcome::of(Command::new(actionlint).arg("-verbose").current_dir(project.path("")));
    assert_eq!(linted.says("0 errors in 3 files").code, 0);
}

#[test]
fn the_plan_comment_is_made_once_and_then_edited() {
    let project = repository_with_workflows();
    project.write("plan.md", "the plan\n");
    // `gh` lists the comments in $FOUND, and shows any other request.
    let script = "gh() { if [[ $2 == --paginate ]]; then echo -n \"$FOUND\"; else echo \"$3 $4\"; cat; fi; }
                  . .github/actions/medal-review/comment.sh 7 plan.md";
    for (found, request) in [("", "POST repos/a/b/issues/7/comments"), ("41\n42", "PATCH repos/a/b/issues/comments/41")]
    {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).env("FOUND", found).env("GITHUB_REPOSITORY", "a/b").current_dir(project.path(""));
        assert_eq!(Outcome::of(&mut bash).stdout, format!("{request}\n<!-- medal plan -->\nthe plan\n"));
    }
}

#[test]
fn a_review_compares_with_the_base_branch_as_it_is_now() {
    let project = repository_with_workflows();
    let action = text(&project, ".github/actions/medal-review/action.yml");
    let line = |start: &str| action.lines().map(str::trim).find(|line| line.starts_with(start)).unwrap().to_owned();
    let base = line("BASE: ").replace("BASE: ", "").replace("${{ github.base_ref }}", "trunk");
    // The pull request changes the fact, the trunk has since changed the dimension, and GitHub checks out their merge.
    let script = format!(
        "git() {{ command git -c user.name=t -c user.email=t@example.com \"$@\"; }}; medal() {{ \"$MEDAL\" \"$@\"; }}
         describe() {{ printf '[properties]\\nsteward = 1\\n' >> gold/$1.toml; git commit -qam $1; }}
         git checkout -qb trunk; git add -A; git commit -qm first; git checkout -qb change; describe factOrders
         git checkout -q trunk; describe dimCustomer; git update-ref refs/remotes/origin/trunk trunk
         git checkout -q --detach; git merge -q --no-edit change
         {}; cat plan.md",
        line("medal plan ")
    );
    let mut bash = Command::new("bash");
    bash.args(["-ec", &script]).env("BASE", base).env("RUNNER_TEMP", ".").env("MEDAL", env!("CARGO_BIN_EXE_medal"));
    Outcome::of(bash.current_dir(project.path("data/shop"))).says("gold.factOrders").omits("gold.dimCustomer");
}
