//! A lake as its latest run left it.

pub(crate) mod delta;
pub(crate) mod journal;
mod publish;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use medal_plan::{Layer, Plan, TableName};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(crate) use delta::{Description, Published};
pub(crate) use journal::{Commit, Cursor, Entry, FORMAT_VERSION, TableState};

use crate::engine::Engine;
use crate::store::{Folder, Lock, Stores};
use crate::{Error, Location, Options, Result};

/// How many storage requests one operation keeps in flight.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

type Loaded = Arc<OnceCell<Option<Arc<Published>>>>;

/// Cheap to clone. It shows the lake as it was when it was opened.
#[derive(Clone)]
pub struct Lake {
    pub(crate) engine: Engine,
    pub(crate) stores: Stores,
    pub(crate) root: Folder,
    pub(crate) options: Options,
    layers: Arc<BTreeMap<Layer, Folder>>,
    upstream: Option<Arc<Lake>>,
    /// The latest run, if there has been one.
    pub(crate) head: Option<Arc<Entry>>,
    /// That run is committed, and may not yet be in every table's Delta log.
    unfinished: bool,
    loaded: Arc<Mutex<HashMap<TableName, Loaded>>>,
}

impl Lake {
    /// Writes nothing, and succeeds where there is no lake yet.
    pub async fn open(location: &Location, options: &Options) -> Result<Self> {
        let engine = Engine::new(options)?;
        let upstream =
            location.upstream.as_deref().map(|upstream| Self::unread(upstream, options, &engine, None)).transpose()?;
        Self::unread(location, options, &engine, upstream.map(Arc::new))?.reopen().await
    }

    fn unread(location: &Location, options: &Options, engine: &Engine, upstream: Option<Arc<Self>>) -> Result<Self> {
        let stores = Stores { project_dir: location.project_dir.clone(), wrap: options.wrap_store.clone() };
        let layers =
            location.layers.iter().map(|(layer, place)| Ok((*layer, stores.open(place)?))).collect::<Result<_>>()?;
        Ok(Self {
            engine: engine.clone(),
            root: stores.open(&location.lake)?,
            stores,
            options: options.clone(),
            layers: Arc::new(layers),
            upstream,
            head: None,
            unfinished: false,
            loaded: Arc::default(),
        })
    }

    /// The same lake as it is now.
    pub async fn reopen(&self) -> Result<Self> {
        let upstream = match &self.upstream {
            Some(upstream) => Some(Arc::new(upstream.at_latest_run().await?)),
            None => None,
        };
        Ok(Self { upstream, ..self.at_latest_run().await? })
    }

    async fn at_latest_run(&self) -> Result<Self> {
        let (head, unfinished) = journal::latest(&self.control()).await?;
        Ok(Self { head: head.map(Arc::new), unfinished, loaded: Arc::default(), ..self.clone() })
    }

    /// Takes the lock, and finishes publishing the latest run if that was cut short.
    pub(crate) async fn open_for_writing(&self) -> Result<(Self, Lock)> {
        let lock = Lock::take(&self.control(), self.options.lock_timeout).await?;
        let lake = self.reopen().await?;
        if let Some(entry) = lake.head.as_ref().filter(|_| lake.unfinished) {
            lake.publish(entry).await?;
        }
        Ok((Self { unfinished: false, ..lake }, lock))
    }

    /// Tells this lake from every other, wherever it is moved. `None` before its first deployment.
    pub fn id(&self) -> Option<&str> {
        self.head.as_ref().map(|entry| entry.lake.as_str())
    }

    pub async fn deployed_plan(&self) -> Result<Option<Plan>> {
        let Some(entry) = &self.head else { return Ok(None) };
        self.plan_with_id(&entry.plan).await.map(Some)
    }

    pub(crate) async fn plan_with_id(&self, id: &str) -> Result<Plan> {
        Ok(Plan::from_json(&String::from_utf8_lossy(&self.control().read(&journal::plan_file(id)).await?))?)
    }

    /// The lake that lends this one its unchanged tables.
    pub fn upstream(&self) -> Option<&Self> {
        self.upstream.as_deref()
    }

    /// The tables that something other than medal has changed or removed.
    pub async fn drift(&self) -> Result<Vec<TableName>> {
        let tables: Vec<_> = self.head.iter().flat_map(|entry| entry.tables.clone()).collect();
        let checks = futures::stream::iter(tables).map(|(table, state)| async move {
            let folder = self.folder(&table);
            let lost = !self.unfinished && !folder.exists(&delta::commit_file(state.version)).await?;
            Ok::<_, Error>((lost || folder.exists(&delta::commit_file(state.version + 1)).await?).then_some(table))
        });
        Ok(checks.buffered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub(crate) fn control(&self) -> Folder {
        self.root.join("_medal")
    }

    pub(crate) fn raw_files(&self) -> Folder {
        self.root.join("Files")
    }

    pub(crate) fn folder(&self, table: &TableName) -> Folder {
        // A table keeps the folder that it was made in, whatever becomes of the letter case of its name.
        let first_spelling =
            self.head.as_ref().and_then(|entry| entry.tables.get_key_value(table)).map_or(table, |(name, _)| name);
        match self.layers.get(&table.layer) {
            Some(layer) => layer.join(&first_spelling.name),
            None => self.root.join(&format!("Tables/{}/{}", table.layer, first_spelling.name)),
        }
    }

    pub(crate) fn state(&self, table: &TableName) -> Option<&TableState> {
        self.head.as_ref()?.tables.get(table)
    }

    /// The table's latest Delta version, loaded once.
    pub(crate) async fn published(&self, table: &TableName) -> Result<Option<Arc<Published>>> {
        let cell = Arc::clone(self.loaded.lock().entry(table.clone()).or_default());
        let load = || async { Ok(Published::load(table, &self.folder(table), None).await?.map(Arc::new)) };
        cell.get_or_try_init(load).await.cloned()
    }

    /// The rows of a table of this lake, else of the one upstream.
    pub(crate) async fn snapshot(&self, table: &TableName) -> Result<crate::table::Snapshot> {
        let home = self.upstream().filter(|_| self.state(table).is_none()).unwrap_or(self);
        let published = if home.state(table).is_some() { home.published(table).await? } else { None };
        published.ok_or_else(|| Error::UnknownTable(table.clone()))?.readable(table)
    }
}
