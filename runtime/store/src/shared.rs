//! Names a folder to another process, which opens it with its own credentials.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use datafusion::execution::object_store::ObjectStoreUrl;
use medal_common::StoreError;
use parking_lot::Mutex;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

use crate::folder::{Folder, Stores};

/// Each location is opened once, so that its connections and tokens serve every file in it.
fn open(root: &str) -> Result<Folder, StoreError> {
    static OPEN: LazyLock<Mutex<HashMap<String, Folder>>> = LazyLock::new(Mutex::default);
    let mut open = OPEN.lock();
    if let Some(folder) = open.get(root) {
        return Ok(folder.clone());
    }
    let folder = Stores { project_dir: PathBuf::new(), wrap: None }.open(root)?;
    open.insert(root.to_owned(), folder.clone());
    Ok(folder)
}

impl Folder {
    pub fn is_shared(&self) -> bool {
        self.root.is_some()
    }

    /// What a scan calls this folder's store. DataFusion tells stores apart by host alone.
    pub fn scan_url(&self) -> datafusion::error::Result<ObjectStoreUrl> {
        let root = hex::encode(self.root.as_deref().unwrap_or_default());
        ObjectStoreUrl::parse(format!("medal://{}-{root}", self.store_id))
    }

    pub fn of_scan_url(url: &Url) -> Result<Self, StoreError> {
        let root = url.host_str().and_then(|host| String::from_utf8(hex::decode(host.split_once('-')?.1).ok()?).ok());
        let unknown = || StoreError::Location { location: url.to_string(), cause: "it names no lake".to_owned() };
        open(&root.filter(|root| !root.is_empty()).ok_or_else(unknown)?)
    }
}

impl Serialize for Folder {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = self.to_string();
        let parts = self.root.as_deref().and_then(|root| Some((root, shown.strip_prefix(root)?)));
        parts.ok_or_else(|| S::Error::custom(format!("only the driver can reach {shown}")))?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Folder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (root, below) = <(String, String)>::deserialize(deserializer)?;
        let root = open(&root).map_err(D::Error::custom)?;
        Ok(below.strip_prefix('/').map_or_else(|| root.clone(), |below| root.join(below)))
    }
}
