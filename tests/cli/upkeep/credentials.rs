//! Where each cloud's credentials are found. One stand-in plays every service, and an empty store.
#![cfg(unix)]

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::stand_in::{Request, StandIn, answer};
use crate::harness::{Outcome, Project};

fn services() -> StandIn {
    StandIn::new(|request| {
        let text = |value: serde_json::Value| answer(200, &value.to_string());
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        match path {
            "/identity" => text(json!({ "access_token": "of-the-identity", "expires_on": "4000000000" })),
            "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => answer(200, "role"),
            "/latest/meta-data/iam/security-credentials/role" => text(json!({
                "AccessKeyId": "of-the-role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z",
            })),
            "/subject" if request.header("authorization") == "Bearer job" => text(json!({ "value": "from-url" })),
            "/sts" if form(request)["subject_token"] == "hunter2" => {
                answer(400, r#"{"error": "invalid_grant", "error_description": "It has expired."}"#)
            }
            "/sts" => {
                let token = format!("federated-{}", form(request)["subject_token"]);
                text(json!({ "access_token": token, "expires_in": 3600 }))
            }
            "/impersonate" if request.header("authorization") == "Bearer federated-from-url" => {
                text(json!({ "accessToken": "impersonated", "expireTime": "2099-01-01T00:00:00Z" }))
            }
            _ if query.contains("comp=list") => answer(200, "<EnumerationResults><Blobs/></EnumerationResults>"),
            _ if query.contains("list-type") => answer(200, "<ListBucketResult></ListBucketResult>"),
            _ => answer(404, ""),
        }
    })
}

fn form(request: &Request) -> HashMap<String, String> {
    url::form_urlencoded::parse(&request.body).into_owned().collect()
}

fn install(project: &Project, program: &str, script: &str) {
    let path = format!("bin/{program}");
    project.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.path(&path), std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn status(services: &StandIn, project: &Project, lake: &str, settings: &[(&str, &str)]) -> Outcome {
    let mut command = services.command(project, &format!("status --lake {lake}"));
    command.envs(["AWS_ENDPOINT_URL", "AZURE_STORAGE_ENDPOINT", "GOOGLE_BASE_URL"].map(|name| (name, &services.url)));
    command.envs(["AWS_ALLOW_HTTP", "AZURE_ALLOW_HTTP", "GOOGLE_ALLOW_HTTP"].map(|name| (name, "true")));
    Outcome::of(command.envs(settings.iter().copied()))
}

/// The requests that were not for the store, once all of those have shown `credential`.
#[track_caller]
fn assert_signs_with(services: &StandIn, outcome: &Outcome, credential: &str) -> Vec<Request> {
    outcome.says("there is no lake");
    let (to_store, others): (Vec<_>, Vec<_>) =
        services.take().into_iter().partition(|request| request.target.starts_with("/bucket"));
    let is_signed = |request: &Request| request.header("authorization").contains(credential);
    assert!(!to_store.is_empty() && to_store.iter().all(is_signed), "{to_store:?}");
    others
}

#[test]
fn an_aws_profile_is_found_in_either_file_unless_it_has_no_credentials() {
    let services = services();
    let sso = "[profile other]\nregion = eu-west-1\n[default]\nsso_session = acme\n";
    for (file, text, variable, key) in [
        (".aws/config", sso, "UNUSED", "of-the-profile"),
        (".aws/config", "[profile default] # mine\r\ncredential_process=vault\r\n", "UNUSED", "of-the-profile"),
        ("elsewhere", sso, "AWS_CONFIG_FILE", "of-the-profile"),
        (".aws/credentials", "[default]\naws_access_key_id = k\n", "UNUSED", "of-the-profile"),
        ("elsewhere", "[default]\nAWS_ACCESS_KEY_ID = k\n", "AWS_SHARED_CREDENTIALS_FILE", "of-the-profile"),
        (".aws/config", "[default]\nregion = eu-west-1\n[profile other]\nrole_arn = r\n", "UNUSED", "of-the-role"),
    ] {
        let project = Project::empty();
        install(&project, "aws", r#"echo '{"AccessKeyId": "of-the-profile", "SecretAccessKey": "s"}'"#);
        let outcome = status(&services, project.write(file, text), "s3://bucket/lake", &[(variable, file)]);
        assert_signs_with(&services, &outcome, key);
    }
}

#[test]
fn an_azure_profile_that_gives_no_token_leaves_the_way_to_a_managed_identity() {
    let (services, project) = (services(), Project::empty());
    project.write(".azure/azureProfile.json", r#"{"subscriptions": []}"#);
    let status = || status(&services, &project, "abfss://bucket@acme.dfs.core.windows.net/lake", &[]);
    assert_signs_with(&services, &status(), "Bearer of-the-identity");
    install(&project, "az", "echo 'Please run az login' >&2; exit 1");
    assert_signs_with(&services, &status(), "Bearer of-the-identity");
    let token = r#"{"accessToken": "of-the-cli", "expiresOn": "2099-01-01 00:00:00.000000", "tokenType": "Bearer"}"#;
    install(&project, "az", &format!("echo '{token}'"));
    assert!(assert_signs_with(&services, &status(), "Bearer of-the-cli").is_empty());
}

#[test]
fn google_s_external_accounts_are_exchanged_for_a_token() {
    let (services, project) = (services(), Project::empty());
    let url = &services.url;
    let status = |account: &serde_json::Value| {
        project.write("account.json", account.to_string());
        status(&services, &project, "gs://bucket/lake", &[("GOOGLE_APPLICATION_CREDENTIALS", "account.json")])
    };
    let mut account = json!({
        "type": "external_account", "audience": "//iam/pools/ci", "token_url": format!("{url}/sts"),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": { "file": "token" },
    });
    project.write("token", "from-file\n");
    let exchanges = assert_signs_with(&services, &status(&account), "Bearer federated-from-file");
    let [exchange] = &exchanges[..] else { panic!("{exchanges:?}") };
    assert_eq!(form(exchange)["grant_type"], "urn:ietf:params:oauth:grant-type:token-exchange");
    assert_eq!(form(exchange)["audience"], "//iam/pools/ci");

    project.write("token", "hunter2");
    status(&account).says("account.json").says("It has expired.").omits("hunter2");

    // As GitHub Actions has it.
    account["service_account_impersonation_url"] = json!(format!("{url}/impersonate"));
    account["credential_source"] = json!({
        "url": format!("{url}/subject"), "headers": { "Authorization": "Bearer job" },
        "format": { "type": "json", "subject_token_field_name": "value" },
    });
    assert_signs_with(&services, &status(&account), "Bearer impersonated");

    account["credential_source"] = json!({ "environment_id": "aws1", "url": format!("{url}/unused") });
    status(&account).says("need `gcloud`");
    install(&project, "gcloud", "echo of-gcloud");
    assert_signs_with(&services, &status(&account), "Bearer of-gcloud");
}
