//! Stores that are stricter, slower or less willing than the ones that `.ci/stores` starts. A stand-in adds the quirk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::clouds::Cloud;
use super::stand_in::{Request, StandIn, answer};
use super::{SECRET, all_rows, assert_nowhere, extract, loaded};

/// Sends the cloud's requests to `quirk`, which is also given the store's own answer to call for.
fn behind(
    cloud: &mut Cloud,
    quirk: impl Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
) -> StandIn {
    let store = cloud.settings[0].1.clone();
    let stand_in = StandIn::new(move |request| quirk(request, &|| request.forward(&store)));
    let path = if cloud.settings[0].1.ends_with("/medal") { "/medal" } else { "" };
    cloud.settings[0].1 = format!("{}{path}", stand_in.url);
    cloud.settings.extend(stand_in.fence());
    stand_in
}

/// Azurite as a lakehouse, whose top is the cloud's own prefix.
fn lakehouse() -> Option<(Cloud, StandIn)> {
    let mut cloud = Cloud::azure()?;
    let lake = cloud.url.replace("core.windows.net", "fabric.microsoft.com");
    cloud.project.write("medal.toml", format!("name = \"scratch\"\nlake = \"{lake}\"\n"));
    let stand_in = behind(&mut cloud, |request, store| {
        let folder = request.target.split('/').nth(4).unwrap_or_default();
        match request.method.as_str() {
            "POST" => answer(400, "Either WorkspaceId or ArtifactId are missing in the request"),
            "PUT" | "DELETE" if !["Files", "Tables"].contains(&folder) => answer(400, "OperationNotAllowedOnThePath"),
            _ => store(),
        }
    });
    Some((cloud, stand_in))
}

#[test]
fn a_fabric_lakehouse_holds_a_lake() {
    let Some((cloud, stand_in)) = lakehouse() else { return };
    cloud.land(1).exits(0, "apply");
    cloud.land(2).exits(0, "run");
    cloud.exits(0, "erase people --key 2");
    assert!(stand_in.take().iter().any(|request| request.method == "DELETE"));
    assert_eq!(cloud.list("Files/_medal/journal").len(), 1);

    // A copy in another kind of store is found too.
    let (copy, local) = (cloud.download(""), loaded(2));
    std::fs::create_dir(copy.path("lake")).unwrap();
    for folder in ["Files", "Tables"] {
        std::fs::rename(copy.path(folder), copy.path("lake").join(folder)).unwrap();
    }
    assert_nowhere(&copy, SECRET);
    local.run("erase people --key 2");
    assert_eq!(all_rows(&copy)[2..], all_rows(&local)[2..]);
    copy.run("maintain --retain 0s");
    assert!(!copy.path("lake/_medal").exists());
}

#[test]
fn a_lake_with_its_journal_at_the_top_of_a_lakehouse_is_found() {
    let Some(mut cloud) = Cloud::azure() else { return };
    let stand_in = behind(&mut cloud, |_, store| store());
    cloud.land(1).exits(0, &format!("apply --lake {}", cloud.url));
    let lakehouse = cloud.url.replace("core.windows.net", "fabric.microsoft.com");
    cloud.land(2).exits(0, &format!("run --lake {lakehouse}")).says("Run 2 is published");
    assert!(stand_in.take().iter().all(|request| !request.target.contains("Files/_medal") || request.method != "PUT"));
}

#[test]
fn files_that_cannot_be_deleted_hold_up_no_run_and_go_once_they_can() {
    let Some(mut cloud) = Cloud::azure() else { return };
    let may_delete = Arc::new(AtomicBool::new(false));
    let allowed = Arc::clone(&may_delete);
    behind(&mut cloud, move |request, store| match request.method.as_str() {
        "POST" if !allowed.load(Ordering::SeqCst) => answer(403, "AuthorizationPermissionMismatch"),
        _ => store(),
    });
    cloud.land(1).exits(0, "apply");
    cloud.exits(1, "erase people --key 2").says("run 2 is committed");
    cloud.land(2).exits(0, "run").says("could not remove").says("403");
    std::fs::remove_file(cloud.project.path("gold/factOwed.toml")).unwrap();
    cloud.exits(1, "apply --allow-destructive").says("run 4 is committed");
    cloud.land(3).exits(0, "run").says("could not remove");

    may_delete.store(true, Ordering::SeqCst);
    cloud.exits(0, "run").omits("could not remove");
    assert_nowhere(&cloud.download("lake"), SECRET);
    assert_eq!(cloud.list("lake/Tables/gold/factOwed"), []);
    cloud.exits(0, "verify");
}

#[test]
fn a_conditional_put_that_was_sent_twice_may_be_answered_with_412() {
    let Some(mut cloud) = Cloud::azure() else { return };
    behind(&mut cloud, |request, store| {
        let own_answer = store();
        if request.header("if-none-match") == "*" { answer(412, "ConditionNotMet") } else { own_answer }
    });
    cloud.land(1).exits(0, "apply").says("Run 1 is published");
}

#[test]
fn a_download_goes_on_for_as_long_as_it_gets_further() {
    let Some(mut cloud) = Cloud::azure() else { return };
    // Each answer breaks off, as one does when its time is up.
    let stand_in = behind(&mut cloud, |request, store| {
        let mut answer = store();
        if request.target.ends_with("/in/2026-01-01.csv") {
            answer.truncate(answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4 + 10);
        }
        answer
    });
    cloud.land(1).exits(0, "apply");
    let requests = stand_in.take().into_iter().filter(|request| request.target.ends_with("/in/2026-01-01.csv"));
    assert!(requests.count() > 11, "the store itself asks eleven times");
    let copy = cloud.download("lake/Files");
    let raw_files = super::files_in(&copy.path("lake"));
    assert_eq!(std::fs::read_to_string(&raw_files[0]).unwrap(), extract(1));
}
