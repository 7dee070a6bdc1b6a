//! OneLake refuses the batch in which `object_store` sends every delete to Azure, so its files are deleted one by one.

use object_store::azure::{
    AzureAuthorizer, AzureConfigKey, AzureCredentialProvider, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpClient;
use object_store::client::HttpConnector;
use object_store::path::Path;
use object_store::{Error, Result};
use url::Url;

use super::http::{self, Connector};

pub(crate) fn is_one_lake(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host.ends_with(".fabric.microsoft.com"))
}

fn failure(cause: impl ToString) -> Error {
    http::failure("OneLake", cause)
}

#[derive(Debug)]
pub(super) struct OneLake {
    account: String,
    workspace: Url,
    credentials: AzureCredentialProvider,
    client: HttpClient,
}

impl OneLake {
    /// For the `store` that was opened from `url`.
    pub fn new(url: &Url, store: &MicrosoftAzure) -> Result<Self> {
        let account = url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default().to_owned();
        let endpoint = MicrosoftAzureBuilder::from_env().get_config_value(&AzureConfigKey::Endpoint);
        let endpoint = endpoint.unwrap_or_else(|| format!("https://{account}.blob.fabric.microsoft.com"));
        let name = Some(url.username()).filter(|name| !name.is_empty()).or_else(|| url.path_segments()?.next());
        let mut workspace = Url::parse(&endpoint).map_err(failure)?;
        if let Ok(mut segments) = workspace.path_segments_mut() {
            segments.pop_if_empty().extend(name);
        }
        let client = Connector.connect(&http::options_from_env("AZURE_"))?;
        Ok(Self { account, workspace, credentials: store.credentials().clone(), client })
    }

    pub async fn delete(&self, file: Path) -> Result<Path> {
        let mut url = self.workspace.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(file.parts());
        }
        let mut request = http::request("DELETE", &url, &[], String::new()).map_err(failure)?;
        let credential = self.credentials.get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).authorize(&mut request);
        match http::send(&self.client, request).await.map_err(failure)? {
            (200..300 | 404, _) => Ok(file),
            (status, text) => Err(failure(format!("{file} cannot be deleted: {status} {text}"))),
        }
    }
}
