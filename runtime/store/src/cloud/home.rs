//! Where the clouds' own tools keep their settings.

use std::env;
use std::path::PathBuf;

pub(super) fn in_home(path: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(path))
}
