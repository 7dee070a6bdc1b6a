//! The compiler's only input: the files of a project.

use std::collections::BTreeMap;
use std::io;

use crate::diagnostic::{Code, Diagnostic, SourceFile, source_file};

/// The file that marks a project and holds its settings.
pub const PROJECT_FILE: &str = "medal.toml";

/// The folders that hold manifests, at any depth.
pub const MANIFEST_FOLDERS: [&str; 4] = ["sources", "silver", "gold", "consumers"];

/// The most bytes in a manifest, or in a mapping's SQL or CSV file.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// A project's files, wherever they are kept. Paths are from the project, with forward slashes.
pub trait ProjectFiles: Sync {
    /// The files below [`MANIFEST_FOLDERS`].
    fn paths(&self) -> Vec<String>;

    /// A file's bytes, of which the first [`MAX_FILE_BYTES`] and one more are enough.
    fn read(&self, path: &str) -> io::Result<Vec<u8>>;
}

impl<T: AsRef<[u8]> + Sync> ProjectFiles for BTreeMap<String, T> {
    fn paths(&self) -> Vec<String> {
        self.keys().cloned().collect()
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.get(path).map(|bytes| bytes.as_ref().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    }
}

/// Reads a file without its byte order mark and carriage returns, so that a plan is the same on every system.
pub(crate) fn read_text(files: &dyn ProjectFiles, path: &str) -> Result<SourceFile, Diagnostic> {
    let bytes = files.read(path).map_err(|error| {
        Diagnostic::of_file(Code::UnreadableFile, path, format!("cannot read {path}: {error}"))
            .help("check that the file is there, under exactly this name, and that you may read it")
    })?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::of_file(Code::TooLarge, path, format!("{path} is larger than the limit of 1 MiB"))
            .help("split a long mapping into `pre_` tables, and load a large table of values as a source"));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
        Diagnostic::of_file(Code::UnreadableFile, path, format!("{path} is not UTF-8 text, from line {line}"))
            .help("save the file with the encoding UTF-8")
    })?;
    Ok(source_file(path, text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
}

/// The path of a file that a manifest names, unless it lies outside the project.
pub(crate) fn beside(manifest: &str, relative: &str) -> Option<String> {
    if relative.starts_with(['/', '\\']) || relative.contains(':') {
        return None;
    }
    let mut parts: Vec<&str> = manifest.split('/').collect();
    parts.pop();
    for part in relative.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
