//! Finds the project on disk, and reads or compiles it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use medal_compiler::{
    Compilation, Diagnostic, MANIFEST_FOLDERS, MAX_FILE_BYTES, PROJECT_FILE, Project, ProjectFiles, Settings, Severity,
    Storage,
};
use medal_plan::Layer;
use miette::{IntoDiagnostic, Report, WrapErr, miette};

use crate::Global;
use crate::engine::{ClusterUrl, Engine};
use crate::output::{count, note};

/// Where a command works. Each location is a URL or an absolute path.
#[derive(Clone, Debug)]
pub struct Site {
    pub project_dir: PathBuf,
    pub lake: String,
    pub layers: BTreeMap<Layer, String>,
    pub upstream: Option<Storage>,
    /// `None` for the embedded engine.
    pub cluster: Option<ClusterUrl>,
}

/// Reads `medal.toml` alone, and so works whatever the state of the table manifests.
pub fn site(global: &Global) -> miette::Result<Site> {
    let project_dir = find(global)?;
    let folder = Folder { root: project_dir.clone(), paths: Vec::new() };
    let settings = Settings::read(&folder, global.env.as_deref()).map_err(|found| report(&found))?;
    let resolve = |storage: &Storage| -> miette::Result<Storage> {
        let place = |text: &str| Ok::<_, Report>(absolute(&project_dir, &with_secrets(text)?));
        let layers = storage.layers.iter().map(|(layer, text)| Ok((*layer, place(text)?)));
        Ok(Storage { lake: place(&storage.lake)?, layers: layers.collect::<miette::Result<_>>()? })
    };
    let own = match global.lake.as_deref().filter(|lake| !lake.is_empty()) {
        // Another lake has none of this one's layers, or a trial run would write into them.
        Some(lake) => Storage { lake: absolute(&current_dir()?, lake), layers: BTreeMap::new() },
        None => resolve(&settings.storage)?,
    };
    let upstream = settings.upstream.as_ref().map(resolve).transpose()?;
    if let Some(shared) = upstream.as_ref().and_then(|upstream| shared_place(&own, upstream)) {
        let help = "give this environment a `lake` and `layers` of its own";
        return Err(miette!(help = help, "{shared} belongs to the upstream environment, which is only read"));
    }
    let cluster = match (&global.engine, &settings.engine) {
        (Some(Engine(cluster)), _) => cluster.clone(),
        (None, Some(text)) => {
            let engine = with_secrets(text)?.parse::<Engine>();
            engine.map_err(|help| miette!(help = help, "`engine` in {PROJECT_FILE} is not understood"))?.0
        }
        (None, None) => None,
    };
    Ok(Site { project_dir, lake: own.lake, layers: own.layers, upstream, cluster })
}

/// Compiles the project, and prints its diagnostics.
pub fn compile(global: &Global) -> miette::Result<Project> {
    accept(medal_compiler::compile(&Folder::open(global)?, global.env.as_deref()))
}

/// The same, for a command that deploys nothing and so needs no refresh strategies.
pub fn validate(global: &Global) -> miette::Result<Project> {
    accept(medal_compiler::validate(&Folder::open(global)?, global.env.as_deref()))
}

fn accept(compilation: Compilation) -> miette::Result<Project> {
    let failure = report(&compilation.diagnostics);
    compilation.project.ok_or(failure)
}

/// Prints diagnostics, and gives the error to end with if they stop the command.
pub fn report(found: &[Diagnostic]) -> Report {
    found.iter().for_each(|finding| note(format_args!("{:?}", Report::new(finding.clone()))));
    let errors = found.iter().filter(|finding| finding.severity == Severity::Error).count();
    miette!("the project has {}", count(errors, "error"))
}

pub fn find(global: &Global) -> miette::Result<PathBuf> {
    let here = current_dir()?;
    let start = global.directory.as_ref().map_or(here.clone(), |directory| here.join(directory));
    let start = start.canonicalize().into_diagnostic().wrap_err_with(|| format!("cannot open {}", start.display()))?;
    let found = start.ancestors().find(|folder| folder.join(PROJECT_FILE).is_file());
    found.map(Path::to_owned).ok_or_else(|| {
        let help = "name the project's folder with -C, or start one with `medal init`";
        miette!(help = help, "there is no {PROJECT_FILE} in {} or above it", start.display())
    })
}

/// The root of the git repository that holds the project, else the project.
pub fn repository(project: &Path) -> &Path {
    project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(project)
}

fn current_dir() -> miette::Result<PathBuf> {
    std::env::current_dir().into_diagnostic().wrap_err("cannot read the current folder")
}

fn absolute(base: &Path, location: &str) -> String {
    if location.contains("://") { location.to_owned() } else { base.join(location).to_string_lossy().into_owned() }
}

fn with_secrets(text: &str) -> miette::Result<String> {
    let Some((before, (name, after))) =
        text.split_once("${env:").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let value =
        std::env::var(name).map_err(|_| miette!("{PROJECT_FILE} needs the environment variable {name}: set it"))?;
    Ok(format!("{before}{value}{}", with_secrets(after)?))
}

/// One of `own`'s locations whose folders hold, or lie within, a folder that `upstream` writes.
fn shared_place<'a>(own: &'a Storage, upstream: &Storage) -> Option<&'a String> {
    fn folders(storage: &Storage) -> Vec<(&String, PathBuf)> {
        let in_lake =
            ["Files", "Tables", "_medal"].map(|folder| (&storage.lake, real_path(&storage.lake).join(folder)));
        storage.layers.values().map(|place| (place, real_path(place))).chain(in_lake).collect()
    }
    let theirs = folders(upstream);
    let overlaps = |own: &Path| theirs.iter().any(|(_, other)| own.starts_with(other) || other.starts_with(own));
    folders(own).into_iter().find(|(_, folder)| overlaps(folder)).map(|(place, _)| place)
}

/// Without `..` and links, as far as it exists. A URL only loses its spare slashes.
fn real_path(place: &str) -> PathBuf {
    Path::new(place.strip_prefix("file://").unwrap_or(place)).components().fold(PathBuf::new(), |path, part| {
        let path =
            if part == Component::ParentDir { path.parent().unwrap_or(&path).to_owned() } else { path.join(part) };
        path.canonicalize().unwrap_or(path)
    })
}

/// A project's files on disk.
pub struct Folder {
    root: PathBuf,
    paths: Vec<String>,
}

impl Folder {
    pub fn open(global: &Global) -> miette::Result<Self> {
        let (root, mut paths) = (find(global)?, Vec::new());
        for folder in MANIFEST_FOLDERS.iter().map(|folder| root.join(folder)).filter(|folder| folder.exists()) {
            // A folder that cannot be listed must stop the command: its tables would seem to have been dropped.
            let visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
            for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(visible) {
                let entry = entry.into_diagnostic().wrap_err("cannot list the manifests")?;
                if let Some(path) = entry.path().strip_prefix(&root).ok().filter(|_| entry.file_type().is_file()) {
                    paths.push(path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"));
                }
            }
        }
        Ok(Self { root, paths })
    }
}

impl ProjectFiles for Folder {
    fn paths(&self) -> Vec<String> {
        self.paths.clone()
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(8 << 10);
        File::open(self.root.join(path))?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
