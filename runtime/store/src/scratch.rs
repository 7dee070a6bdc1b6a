//! A local folder for files that are never committed.

use std::path::Path;

use medal_common::{Error, Result};
use tempfile::TempDir;

use crate::folder::Folder;

/// Its files go when it is dropped.
pub struct Scratch {
    directory: TempDir,
    folder: Folder,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("medal-").tempdir().map_err(Error::io(std::env::temp_dir()))?;
        Ok(Self { folder: Folder::temporary(directory.path())?, directory })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }
}
