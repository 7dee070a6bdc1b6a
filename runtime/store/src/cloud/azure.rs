//! Azure Storage and OneLake, with credentials from the environment, else the Azure CLI, else a managed identity.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::azure::{AzureCredential, AzureCredentialProvider, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::{CredentialProvider, Result};
use tokio::sync::OnceCell;
use url::Url;

use super::home::in_home;
use super::http::{Connector, failure};

pub(super) fn open(url: &Url) -> Result<MicrosoftAzure> {
    let builder = MicrosoftAzureBuilder::from_env().with_url(url.as_str()).with_http_connector(Connector);
    let settings = env::var_os("AZURE_CONFIG_DIR").map(PathBuf::from).or_else(|| in_home(".azure"));
    let has_profile = settings.is_some_and(|folder| folder.join("azureProfile.json").exists());
    if !has_profile || env::var_os("AZURE_USE_AZURE_CLI").is_some() {
        return builder.build();
    }
    // The builder asks the CLI only when the environment gives no other credential.
    let first = builder.clone().with_use_azure_cli(true).build()?.credentials().clone();
    let credentials = CliOrIdentity { first, otherwise: builder.clone(), chosen: OnceCell::new() };
    builder.with_credentials(Arc::new(credentials)).build()
}

/// The CLI's profile outlives a sign-in, and the CLI itself, so it does not show that the CLI has a token to give.
struct CliOrIdentity {
    first: AzureCredentialProvider,
    otherwise: MicrosoftAzureBuilder,
    /// The first to give a token. A run keeps to one identity.
    chosen: OnceCell<AzureCredentialProvider>,
}

impl std::fmt::Debug for CliOrIdentity {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("CliOrIdentity")
    }
}

impl CliOrIdentity {
    async fn choose(&self) -> Result<AzureCredentialProvider> {
        let Err(first) = self.first.get_credential().await else { return Ok(Arc::clone(&self.first)) };
        let identity = self.otherwise.clone().build()?.credentials().clone();
        let neither = |second| {
            failure("MicrosoftAzure", format!("no credential works: run `az login` ({first}; and then {second})"))
        };
        identity.get_credential().await.map_err(neither)?;
        Ok(identity)
    }
}

#[async_trait]
impl CredentialProvider for CliOrIdentity {
    type Credential = AzureCredential;

    async fn get_credential(&self) -> Result<Arc<AzureCredential>> {
        self.chosen.get_or_try_init(|| self.choose()).await?.get_credential().await
    }
}
