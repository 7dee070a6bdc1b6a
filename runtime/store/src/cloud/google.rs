//! Google Cloud Storage, with every kind of application default credentials. `object_store` knows only two.

use object_store::client::HttpConnector;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::client::HttpClient;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{CredentialProvider, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use super::home::in_home;
use super::http::{self, Connector};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// A token is renewed this long before it ends.
const MARGIN: TimeDelta = TimeDelta::minutes(5);

pub(super) fn open(url: &Url) -> Result<GoogleCloudStorage> {
    let builder = GoogleCloudStorageBuilder::from_env().with_url(url.as_str()).with_http_connector(Connector);
    let Some((file, settings)) = default_credentials(&builder) else { return builder.build() };
    if matches!(settings["type"].as_str(), None | Some("service_account" | "authorized_user")) {
        return builder.build();
    }
    let federation = Federation::deserialize(&settings).ok().filter(Federation::is_plain);
    // The file names its own addresses, and a machine's metadata service has no TLS.
    let client = Connector.connect(&http::options_from_env("GOOGLE_").with_allow_http(true))?;
    builder.with_credentials(Arc::new(Tokens { file, federation, client, kept: Mutex::default() })).build()
}

/// The file and what it holds, unless a service account is named.
fn default_credentials(builder: &GoogleCloudStorageBuilder) -> Option<(PathBuf, Value)> {
    let setting = |key| builder.get_config_value(&key);
    if setting(GoogleConfigKey::ServiceAccount).or(setting(GoogleConfigKey::ServiceAccountKey)).is_some() {
        return None;
    }
    let settings = if cfg!(windows) { env::var_os("APPDATA").map(PathBuf::from) } else { in_home(".config") };
    let usual = settings.map(|folder| folder.join("gcloud/application_default_credentials.json"));
    let file = setting(GoogleConfigKey::ApplicationCredentials).map(PathBuf::from).or(usual)?;
    let content = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
    Some((file, content))
}

/// An `external_account`: another system's token, which Google exchanges for its own.
#[derive(Deserialize)]
struct Federation {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: Subject,
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
    client_id: Option<String>,
}

#[derive(Deserialize)]
struct Subject {
    file: Option<PathBuf>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: Value,
    /// Set for AWS, whose token is a signed request.
    environment_id: Option<String>,
}

#[derive(Clone)]
struct Token {
    bearer: String,
    end: DateTime<Utc>,
}

impl Federation {
    /// Its subject token is simply read, from a file or a URL.
    fn is_plain(&self) -> bool {
        let Subject { file, url, environment_id, .. } = &self.credential_source;
        (file.is_some() || url.is_some()) && environment_id.is_none() && self.client_id.is_none()
    }

    async fn subject_token(&self, client: &HttpClient) -> Result<String, String> {
        let Subject { file, url, headers, format, .. } = &self.credential_source;
        let headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let text = match file {
            Some(file) => fs::read_to_string(file).map_err(|cause| format!("{}: {cause}", file.display()))?,
            None => ask(client, "GET", url.as_deref().unwrap_or_default(), &headers, String::new()).await?,
        };
        match format["subject_token_field_name"].as_str().filter(|_| format["type"] == "json") {
            Some(name) => field(&text, name),
            None => Ok(text.trim().to_owned()),
        }
    }

    async fn token(&self, client: &HttpClient) -> Result<Token, String> {
        let subject = self.subject_token(client).await?;
        let project = self.workforce_pool_user_project.as_ref().map(|project| json!({ "userProject": project }));
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
            .append_pair("requested_token_type", "urn:ietf:params:oauth:token-type:access_token")
            .append_pair("audience", &self.audience)
            .append_pair("scope", SCOPE)
            .append_pair("subject_token_type", &self.subject_token_type)
            .append_pair("subject_token", &subject)
            .extend_pairs(project.map(|project| ("options", project.to_string())))
            .finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let answer = ask(client, "POST", &self.token_url, &headers, form).await?;
        let bearer = field(&answer, "access_token")?;
        let Some(url) = &self.service_account_impersonation_url else {
            let seconds = field(&answer, "expires_in").ok().and_then(|seconds| seconds.parse::<i32>().ok());
            return Ok(Token { bearer, end: Utc::now() + TimeDelta::seconds(seconds.unwrap_or(0).into()) });
        };
        let authorization = format!("Bearer {bearer}");
        let headers = [("content-type", "application/json"), ("authorization", authorization.as_str())];
        let answer = ask(client, "POST", url, &headers, json!({ "scope": [SCOPE] }).to_string()).await?;
        let end = field(&answer, "expireTime")?.parse().map_err(|_| "`expireTime` is no time".to_owned())?;
        Ok(Token { bearer: field(&answer, "accessToken")?, end })
    }
}

async fn ask(
    client: &HttpClient,
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: String,
) -> Result<String, String> {
    let url = Url::parse(url).map_err(|cause| format!("one of its URLs is not valid: {cause}"))?;
    let host = url.host_str().unwrap_or_default();
    match http::send(client, http::request(method, &url, headers, body)?).await {
        Ok((200..300, text)) => Ok(text),
        Ok((status, text)) => {
            let why = field(&text, "error_description").or_else(|_| field(&text, "error")).unwrap_or_default();
            Err(format!("{host} answered {status} {why}"))
        }
        Err(cause) => Err(format!("{host}: {cause}")),
    }
}

/// The failure does not quote `json`, which may hold a token.
fn field(json: &str, name: &str) -> Result<String, String> {
    match serde_json::from_str::<Value>(json).unwrap_or_default().get(name) {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(other) => Ok(other.to_string()),
        None => Err(format!("an answer has no `{name}`")),
    }
}

struct Tokens {
    file: PathBuf,
    /// `None` for the kinds that are left to `gcloud`.
    federation: Option<Federation>,
    client: HttpClient,
    kept: Mutex<Option<Token>>,
}

impl std::fmt::Debug for Tokens {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file.fmt(out)
    }
}

impl Tokens {
    async fn ask_gcloud(&self) -> Result<Token, String> {
        let mut gcloud = tokio::process::Command::new(if cfg!(windows) { "gcloud.cmd" } else { "gcloud" });
        gcloud.args(["auth", "application-default", "print-access-token"]).stdin(Stdio::null());
        let output = gcloud.env("GOOGLE_APPLICATION_CREDENTIALS", &self.file).output().await;
        let output = output.map_err(|cause| format!("they need `gcloud`, which cannot be started: {cause}"))?;
        let [bearer, told] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        // It does not tell when the token ends, and the shortest lifetime that a file may ask for is ten minutes.
        if output.status.success() { Ok(Token { bearer, end: Utc::now() + TimeDelta::minutes(10) }) } else { Err(told) }
    }
}

#[async_trait]
impl CredentialProvider for Tokens {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> Result<Arc<GcpCredential>> {
        let mut kept = self.kept.lock().await;
        let token = match (kept.take().filter(|token| token.end - Utc::now() > MARGIN), &self.federation) {
            (Some(token), _) => Ok(token),
            (None, Some(federation)) => federation.token(&self.client).await,
            (None, None) => self.ask_gcloud().await,
        };
        let failed =
            |cause| http::failure("GCS", format!("the credentials in {} gave no token: {cause}", self.file.display()));
        Ok(Arc::new(GcpCredential { bearer: kept.insert(token.map_err(failed)?).bearer.clone() }))
    }
}
