//! Lakes and landing files in the object stores that `.ci/stores` starts.
//!
//! The binary runs with nothing in its environment but a loopback address and keys, so it can ask no other host for any.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};

use super::{SECRET, TABLES, all_rows, assert_nowhere, extract, land, loaded, people};
use crate::harness::{Outcome, Project, skip};

/// A project whose lake and landing files are under a new prefix of a bucket.
pub struct Cloud {
    pub project: Project,
    pub url: String,
    /// The endpoint is first.
    pub settings: Vec<(&'static str, String)>,
    store: Arc<dyn ObjectStore>,
    runtime: tokio::runtime::Runtime,
}

fn endpoint(variable: &str) -> Option<String> {
    std::env::var(variable).inspect_err(|_| skip(&format!("{variable} is not set"))).ok()
}

impl Cloud {
    fn s3() -> Option<Self> {
        let settings = [
            ("AWS_ENDPOINT_URL", &*endpoint("MEDAL_TEST_S3")?),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", "medal"),
            ("AWS_SECRET_ACCESS_KEY", "only-for-tests"),
        ];
        Some(Self::new("s3://medal", &settings))
    }

    pub fn azure() -> Option<Self> {
        let settings = [
            ("AZURE_STORAGE_ENDPOINT", &*format!("{}/medal", endpoint("MEDAL_TEST_AZURE")?)),
            ("AZURE_ALLOW_HTTP", "true"),
            ("AZURE_STORAGE_ACCOUNT_KEY", "b25seS1mb3ItdGVzdHM="),
        ];
        Some(Self::new("abfss://medal@medal.dfs.core.windows.net", &settings))
    }

    fn new(bucket: &str, settings: &[(&'static str, &str)]) -> Self {
        let (project, url) = (people(), format!("{bucket}/{:x}", rand::random::<u64>()));
        project.write("medal.toml", format!("name = \"scratch\"\nlake = \"{url}/lake\"\n"));
        project.edit("sources/people.toml", "\"in/", &format!("\"{url}/in/"));
        let options = settings.iter().map(|(name, value)| (name.to_lowercase(), *value));
        let (store, prefix) = object_store::parse_url_opts(&url.parse().unwrap(), options).unwrap();
        let (store, runtime) = (Arc::new(PrefixStore::new(store, prefix)), tokio::runtime::Runtime::new().unwrap());
        Self {
            project,
            url,
            settings: settings.iter().map(|(name, value)| (*name, (*value).into())).collect(),
            store,
            runtime,
        }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.project.command();
        command.env_clear().env("HOME", self.project.path("")).envs(self.settings.clone()).args(words.split(' '));
        command
    }

    #[track_caller]
    pub fn exits(&self, code: i32, words: &str) -> Outcome {
        let outcome = Outcome::of(&mut self.command(words));
        assert_eq!(outcome.code, code, "medal {words}\n{}{}", outcome.stdout, outcome.stderr);
        outcome
    }

    fn rows(&self, sql: &str) -> Vec<String> {
        Outcome::of(self.command("query --format json").arg(sql)).rows()
    }

    fn put(&self, files: impl IntoIterator<Item = (String, String)>) -> &Self {
        let put =
            |(path, text): (String, String)| async move { self.store.put(&path.into(), text.into()).await.map(drop) };
        self.runtime.block_on(futures::stream::iter(files).map(put).buffer_unordered(8).try_collect::<()>()).unwrap();
        self
    }

    pub fn land(&self, day: usize) -> &Self {
        self.put([(format!("in/2026-01-{day:02}.csv"), extract(day))])
    }

    pub fn list(&self, prefix: &str) -> Vec<Path> {
        self.runtime.block_on(self.store.list(Some(&prefix.into())).map_ok(|file| file.location).try_collect()).unwrap()
    }

    pub fn download(&self, prefix: &str) -> Project {
        let copy = Project::empty();
        for path in self.list(prefix) {
            copy.write(
                path.as_ref(),
                self.runtime.block_on(async { self.store.get(&path).await?.bytes().await }).unwrap(),
            );
        }
        copy
    }
}

fn honours_conditional_puts(cloud: &Cloud) {
    let store = &cloud.store;
    let race = async |path: &Path, mode: PutMode| {
        let puts = (0..16).map(|_| store.put_opts(path, rand::random::<u64>().to_string().into(), mode.clone().into()));
        let (won, lost): (Vec<_>, Vec<_>) = futures::future::join_all(puts).await.into_iter().partition(Result::is_ok);
        assert!(won.len() <= 1, "{won:?}");
        let refused = |lost: &_| matches!(lost, Err(Error::AlreadyExists { .. } | Error::Precondition { .. }));
        let settled = lost.iter().all(refused);
        won.into_iter().flatten().next().filter(|_| settled).ok_or(format!("{lost:?}"))
    };
    // A busy store may fail a contender in some other way. Such a race is run again; two winners never pass.
    let mut failures = Vec::new();
    for attempt in 0..8 {
        let path = Path::from(format!("contested-{attempt}"));
        let create_and_update =
            async { race(&path, PutMode::Update(race(&path, PutMode::Create).await?.into())).await };
        match cloud.runtime.block_on(create_and_update) {
            Ok(_) => return,
            Err(failure) => failures.push(failure),
        }
    }
    panic!("no race had one winner and refused the rest: {failures:#?}");
}

fn gives_the_rows_of_a_local_lake(cloud: &Cloud) {
    // More than a page of a listing, and ahead of the extracts in it.
    cloud.put((0..1010).map(|number| (format!("in/0-{number}"), "x".to_owned())));
    cloud.land(1).exits(0, "apply");
    cloud.land(2).exits(0, "run");
    cloud.exits(0, "maintain --retain 0s");
    cloud.land(3).exits(0, "run");
    assert_eq!(cloud.exits(0, "diff gold.factOwed --from 3 --format json").rows().len(), 4);
    let local = loaded(3);
    assert_eq!(
        TABLES[2..].iter().map(|table| cloud.rows(&format!("select * from {table}"))).collect::<Vec<_>>(),
        all_rows(&local)[2..]
    );

    cloud.exits(0, "erase people --key 2").says(&format!("{}/in/2026-01-03.csv", cloud.url));
    cloud.land(4).exits(0, "run");
    cloud.exits(0, "verify");
    cloud.exits(0, "status");
    let copy = cloud.download("lake");
    assert_nowhere(&copy, SECRET);
    local.run("erase people --key 2");
    land(&local, 4).run("run");
    assert_eq!(all_rows(&copy)[2..], all_rows(&local)[2..]);
}

fn has_a_lease_that_runs_out(cloud: &Cloud) {
    cloud.land(1).exits(0, "apply");
    // Large enough to be sent in parts.
    let rows: String = (100..20_000).map(|id| format!("{id},{id:0600},,red,1\n")).collect();
    cloud.put([("in/2026-01-02.csv".to_owned(), extract(2) + &rows)]);
    let mut holder = cloud.command("run").stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(holder.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    holder.kill().unwrap();
    holder.wait().unwrap();
    cloud.exits(1, "run").says(&format!("process {}", holder.id())).says("its lease ends in");
    let runs = [(); 2]
        .map(|()| cloud.command("run --lock-timeout 3m").stderr(Stdio::null()).stdout(Stdio::null()).spawn().unwrap());
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert_eq!(cloud.rows("select run, `rows` from medal.arrivals"), ["1|4", "2|19904"]);
    cloud.exits(0, "maintain");
    assert_eq!(cloud.list("lake/Files").len(), 2);
}

#[test]
fn s3_holds_a_lake() {
    let Some(cloud) = Cloud::s3() else { return };
    honours_conditional_puts(&cloud);
    gives_the_rows_of_a_local_lake(&cloud);
}

#[test]
fn azure_holds_a_lake() {
    let Some(cloud) = Cloud::azure() else { return };
    honours_conditional_puts(&cloud);
    gives_the_rows_of_a_local_lake(&cloud);
}

#[test]
fn a_dead_holder_s_lease_runs_out() {
    std::thread::scope(|scope| {
        for cloud in [Cloud::s3(), Cloud::azure()].into_iter().flatten() {
            scope.spawn(move || has_a_lease_that_runs_out(&cloud));
        }
    });
}

#[test]
fn each_layer_may_live_apart() {
    let Some(cloud) = Cloud::s3() else { return };
    let layers = format!("name = \"scratch\"\n[layers]\nbronze = \"restricted\"\ngold = \"{}/shared\"\n", cloud.url);
    cloud.project.write("medal.toml", layers);
    cloud.land(1).exits(0, "apply");
    cloud.land(2).exits(0, "run");
    assert!(cloud.project.path("restricted/people/_delta_log").exists());
    assert!(["bronze", "gold"].iter().all(|layer| !cloud.project.path(&format!("lake/Tables/{layer}")).exists()));
    assert_eq!(cloud.rows("select * from gold.dimPerson"), loaded(2).rows("select * from gold.dimPerson"));
    assert!(!cloud.list("shared/dimPerson/_delta_log").is_empty());
    cloud.exits(0, "erase people --key 2");
    let shared = cloud.download("shared");
    assert!([&shared, &cloud.project].iter().all(|place| super::files_holding(&place.path(""), SECRET).is_empty()));
}

#[test]
fn wrong_keys_and_urls_are_told_without_the_secret() {
    let project = people();
    project.exits(1, "status --lake ftp://127.0.0.1/lake").says("s3://, abfss:// or gs://");
    project
        .exits(1, "status --lake ftp://127.0.0.1/lake?sig=hunter2")
        .says("belongs in the environment")
        .omits("hunter2");
    let Some(cloud) = Cloud::s3() else { return };
    let outcome = Outcome::of(cloud.command("apply").env("AWS_SECRET_ACCESS_KEY", "hunter2"));
    assert_eq!(outcome.says("403").omits("hunter2").code, 1);
}

#[test]
#[cfg(unix)]
fn an_aws_profile_is_resolved_by_the_aws_cli() {
    use std::os::unix::fs::PermissionsExt;
    let Some(cloud) = Cloud::s3() else { return };
    let with_profile = || {
        let mut command = cloud.command("apply");
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_PROFILE", "test");
        // Should the profile ever be passed over, the search for keys still ends at the test's own server.
        command.env("AWS_METADATA_ENDPOINT", &cloud.settings[0].1);
        Outcome::of(command.env("PATH", cloud.project.path("bin")))
    };
    assert_eq!(with_profile().says("AWS CLI").code, 1);
    let keys = r#"{"Version": 1, "AccessKeyId": "medal", "SecretAccessKey": "only-for-tests"}"#;
    cloud.project.write("bin/aws", format!("#!/bin/sh\necho '{keys}'\n"));
    std::fs::set_permissions(cloud.project.path("bin/aws"), std::fs::Permissions::from_mode(0o755)).unwrap();
    with_profile().says("Run 1 is published");
}

#[test]
fn a_request_that_the_store_turns_away_is_sent_again() {
    let Some(cloud) = Cloud::s3() else { return };
    let (door, store) = (TcpListener::bind("127.0.0.1:0").unwrap(), cloud.settings[0].1.replace("http://", ""));
    let address = format!("http://{}", door.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, mut client) in door.incoming().flatten().enumerate() {
            if number < 3 {
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
                client.write_all(b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
                continue;
            }
            let server = TcpStream::connect(&store).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    Outcome::of(cloud.land(1).command("apply").env("AWS_ENDPOINT_URL", address)).says("Run 1 is published");
}

/// The scheduler has no keys, and the executors have their own.
#[cfg(all(feature = "cluster", unix))]
#[test]
fn a_cluster_loads_a_lake_in_either_store() {
    let local = all_rows(&loaded(2));
    for cloud in [Cloud::s3(), Cloud::azure()].into_iter().flatten() {
        let cluster = crate::cluster::Cluster::with(2, &cloud.settings);
        cloud.land(1).exits(0, &format!("apply --engine {}", cluster.url())).omits("stayed on this machine");
        cloud.land(2).exits(0, &format!("run --engine {}", cluster.url()));
        let rows: Vec<_> = TABLES[2..].iter().map(|table| cloud.rows(&format!("select * from {table}"))).collect();
        assert_eq!(rows, local[2..]);
        cluster.assert_all_worked();

        cloud.exits(0, &format!("erase people --key 2 --engine {}", cluster.url())).says("it has erased keys");
        assert_nowhere(&cloud.download("lake"), SECRET);
    }
}
