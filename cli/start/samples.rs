//! Sorts sample files into sources: those whose paths differ only in a date are one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, miette};
use regex::{Captures, Regex};

use super::manifest::table_name;

/// A day, with or without marks between its parts, and perhaps a time.
const TIME: &str = r"(^|\D)(?:19|20)\d\d([-_./]?)(?:0[1-9]|1[0-2])([-_./]?)(?:[0-2]\d|3[01])(?:([T_-]?)[0-2]\d([-_]?)[0-5]\d([-_]?)[0-5]\d)?(\D|$)";

pub struct Group {
    pub name: String,
    pub pattern: String,
    /// In order of path.
    pub files: Vec<PathBuf>,
}

/// With forward slashes, and whole where it lies outside the project.
pub fn from_project(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub fn sources(root: &Path, paths: &[&PathBuf]) -> miette::Result<Vec<Group>> {
    let (time, mut groups) = (Regex::new(TIME).into_diagnostic()?, BTreeMap::<String, Vec<PathBuf>>::new());
    for path in paths {
        let start =
            path.canonicalize().into_diagnostic().wrap_err_with(|| format!("cannot open {}", path.display()))?;
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['.', '_', '~'])
        };
        let walk = walkdir::WalkDir::new(start).sort_by_file_name().into_iter().filter_entry(is_wanted);
        let mut files = walk.collect::<Result<Vec<_>, _>>().into_diagnostic()?;
        files.retain(|entry| entry.file_type().is_file());
        if files.is_empty() {
            return Err(miette!(help = "put a sample extract there", "{} holds no file", path.display()));
        }
        for file in files.into_iter().map(walkdir::DirEntry::into_path) {
            groups.entry(pattern(&from_project(root, &file), &time)).or_default().push(file);
        }
    }
    let short: Vec<String> = groups.keys().map(|pattern| name_in(pattern).to_lowercase()).collect();
    let group = |(pattern, files): (String, _)| {
        let name = name_in(&pattern);
        let is_shared = short.iter().filter(|other| **other == name.to_lowercase()).count() > 1;
        Group { name: if is_shared { table_name(&undated(&pattern)) } else { name }, pattern, files }
    };
    Ok(groups.into_iter().map(group).collect())
}

/// The last time in the path dates it, and any other is a wildcard.
fn pattern(path: &str, time: &Regex) -> String {
    let literal = path.replace(['{', '}', '*', '$'], "?");
    let mut left = time.find_iter(&literal).count();
    let replace = |found: &Captures| {
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let clock =
            found.get(4).map_or(String::new(), |mark| format!("{}{{HH{}mm{}ss}}", mark.as_str(), part(5), part(6)));
        left -= 1;
        let dated = format!("{{yyyy{}MM{}dd}}{clock}", part(2), part(3));
        format!("{}{}{}", part(1), if left == 0 { &dated } else { "**" }, part(7))
    };
    time.replace_all(&literal, replace).into_owned()
}

fn undated(pattern: &str) -> String {
    let date = pattern.find('{').zip(pattern.rfind('}'));
    date.map_or(pattern.to_owned(), |(start, end)| format!("{}{}", &pattern[..start], &pattern[end + 1..]))
}

/// The file's name without its date and extensions, or else the nearest folder's.
fn name_in(pattern: &str) -> String {
    let undated = undated(pattern);
    let mut stems = undated.rsplit('/').map(|part| part.split('.').next().unwrap_or_default());
    table_name(stems.find(|stem| stem.contains(char::is_alphanumeric)).unwrap_or_default())
}
