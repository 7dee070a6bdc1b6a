//! S3, Azure and Google Cloud Storage, each with the credentials that its own tools would find.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{CredentialProvider, Error, ObjectStore, ObjectStoreScheme, Result};
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

/// Sends no request. `None` for a URL of no store that can hold a lake.
pub(super) fn open(url: &Url) -> Result<Option<(Arc<dyn ObjectStore>, Path)>> {
    let Ok((scheme, path)) = ObjectStoreScheme::parse(url) else { return Ok(None) };
    let store: Arc<dyn ObjectStore> = match scheme {
        ObjectStoreScheme::AmazonS3 => Arc::new(amazon().with_url(url.as_str()).build()?),
        ObjectStoreScheme::MicrosoftAzure => Arc::new(azure().with_url(url.as_str()).build()?),
        ObjectStoreScheme::GoogleCloudStorage => {
            Arc::new(GoogleCloudStorageBuilder::from_env().with_url(url.as_str()).build()?)
        }
        ObjectStoreScheme::Memory => Arc::new(InMemory::new()),
        _ => return Ok(None),
    };
    Ok(Some((store, path)))
}

fn in_home(path: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(path)).filter(|path| path.exists())
}

/// The builder asks the Azure CLI only when the environment gives no other credential.
fn azure() -> MicrosoftAzureBuilder {
    let builder = MicrosoftAzureBuilder::from_env();
    let is_signed_in = in_home(".azure/azureProfile.json").is_some() && env::var_os("AZURE_USE_AZURE_CLI").is_none();
    if is_signed_in { builder.with_use_azure_cli(true) } else { builder }
}

fn amazon() -> AmazonS3Builder {
    let builder = AmazonS3Builder::from_env();
    let has_keys = [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::WebIdentityTokenFile]
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    let has_profile = env::var_os("AWS_PROFILE").is_some() || in_home(".aws/credentials").is_some();
    if has_profile && !has_keys { builder.with_credentials(Arc::new(AwsProfile::default())) } else { builder }
}

/// A profile may mean single sign-on, a role or another program, so the AWS CLI resolves it.
#[derive(Default)]
struct AwsProfile(Mutex<Option<Exported>>);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Exported {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

impl std::fmt::Debug for AwsProfile {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("AwsProfile")
    }
}

#[async_trait]
impl CredentialProvider for AwsProfile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> Result<Arc<AwsCredential>> {
        let mut kept = self.0.lock().await;
        let is_fresh = |keys: &Exported| keys.expiration.is_none_or(|end| end - Utc::now() > TimeDelta::minutes(5));
        let keys = match kept.take().filter(is_fresh) {
            Some(keys) => keys,
            None => export().await?,
        };
        let Exported { access_key_id, secret_access_key, session_token, .. } = kept.insert(keys).clone();
        Ok(Arc::new(AwsCredential { key_id: access_key_id, secret_key: secret_access_key, token: session_token }))
    }
}

async fn export() -> Result<Exported> {
    let failed = |cause: &str| {
        let help = "install version 2 of the AWS CLI and sign in, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        Error::Generic { store: "S3", source: format!("`aws` gave no keys for the profile ({cause}): {help}").into() }
    };
    let mut aws = tokio::process::Command::new("aws");
    aws.args(["configure", "export-credentials", "--format", "process"]).stdin(Stdio::null());
    let output = aws.output().await.map_err(|cause| failed(&cause.to_string()))?;
    serde_json::from_slice(&output.stdout).map_err(|_| failed(String::from_utf8_lossy(&output.stderr).trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn azure_urls_name_their_account_container_and_path() {
        for (url, container, path) in [
            ("abfss://lake@acme.dfs.core.windows.net/prod", "lake", "prod"),
            ("abfss://Sales@onelake.dfs.fabric.microsoft.com/Main.Lakehouse", "Sales", "Main.Lakehouse"),
            ("https://onelake.dfs.fabric.microsoft.com/Sales/Main.Lakehouse", "Sales", "Main.Lakehouse"),
        ] {
            let (store, found) = open(&Url::parse(url).unwrap()).unwrap().unwrap();
            assert!(store.to_string().contains(&format!("container: {container}")), "{store}");
            assert_eq!(found.as_ref(), path);
        }
    }
}
