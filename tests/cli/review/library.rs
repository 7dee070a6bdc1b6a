//! The `medal` library has the policies that the command has.

use medal::{Apply, Error};

use super::{TOTAL, shop, total};
use crate::laws::block_on;

#[test]
fn a_library_caller_cannot_drop_a_table_unasked_or_apply_a_stale_review() {
    block_on(async {
        let scratch = shop();
        let project = medal::Project::open(scratch.path("gold")).unwrap();
        let first = project.plan().await.unwrap();
        assert_eq!(first.diff.built().count(), 4);
        assert!(!first.apply(&Apply::default()).await.unwrap().has_failures());
        assert!(matches!(first.apply(&Apply::default()).await, Err(Error::Runtime(medal::runtime::Error::Stale))));

        std::fs::remove_file(scratch.path(TOTAL)).unwrap();
        assert!(!project.plan().await.err().unwrap().diagnostics().is_empty(), "a consumer still reads it");
        std::fs::remove_file(scratch.path("consumers/revenue.toml")).unwrap();
        let (dropping, mut how) = (project.plan().await.unwrap(), Apply::default());
        assert!(matches!(dropping.apply(&how).await, Err(Error::Destructive(changes)) if changes.len() == 1));
        assert_eq!(total(&scratch), ["60.00"]);
        how.allow_destructive = true;
        assert_eq!(dropping.apply(&how).await.unwrap().dropped.len(), 1);
    });
}
