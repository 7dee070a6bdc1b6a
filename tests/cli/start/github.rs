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
