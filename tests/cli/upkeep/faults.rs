//! A store that fails, dies or pauses at one chosen operation.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use medal_runtime::StoreWrapper;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use regex::Regex;
use tokio::sync::watch;

/// Names an operation in a way that holds from one run to the next, in whatever order its threads go.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation {
    verb: &'static str,
    /// Without its random parts.
    path: String,
    /// How many with this verb and path came before it.
    repeat: usize,
}

impl Operation {
    pub fn writes(&self) -> bool {
        matches!(self.verb, "put" | "delete")
    }

    pub fn commits(&self) -> bool {
        self.verb == "put" && self.path.contains("_medal/journal/")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// It fails, and has no effect.
    Before,
    /// It takes effect, and then reports a failure.
    After,
    /// It takes effect, and every later operation fails, as when the process is gone.
    Crash,
    /// It waits for [`Faults::wake`], and so does every later operation.
    Pause,
    /// Nothing fails, but the store passes over the condition of every write.
    Unconditional,
}

#[derive(Debug)]
pub struct Faults {
    planned: Option<(Operation, Fault)>,
    seen: Mutex<Vec<Operation>>,
    struck: watch::Sender<bool>,
    awake: watch::Sender<bool>,
}

static RANDOM_PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^.*/\.tmp\w+/|[0-9a-f]{8}[0-9a-f]*-[0-9a-f-]{8,}").unwrap());

pub fn without_random_parts(path: &str) -> String {
    RANDOM_PART.replace_all(path, "").into_owned()
}

impl Faults {
    pub fn new(planned: Option<(Operation, Fault)>) -> Arc<Self> {
        Arc::new(Self {
            planned,
            seen: Mutex::default(),
            struck: watch::Sender::new(false),
            awake: watch::Sender::new(false),
        })
    }

    pub fn wrapper(self: &Arc<Self>) -> StoreWrapper {
        let faults = Arc::clone(self);
        Arc::new(move |inner| Arc::new(Faulty { inner, faults: Arc::clone(&faults) }))
    }

    pub fn seen(&self) -> Vec<Operation> {
        self.seen.lock().clone()
    }

    pub fn has_struck(&self) -> bool {
        *self.struck.borrow()
    }

    pub async fn until_struck(&self) {
        self.struck.subscribe().wait_for(|struck| *struck).await.unwrap();
    }

    pub fn wake(&self) {
        self.awake.send_replace(true);
    }

    fn fault_for(&self, verb: &'static str, path: &Path) -> Option<Fault> {
        let (path, mut seen) = (without_random_parts(path.as_ref()), self.seen.lock());
        let repeat = seen.iter().filter(|earlier| earlier.verb == verb && earlier.path == path).count();
        seen.push(Operation { verb, path, repeat });
        match self.planned.as_ref()? {
            (operation, fault) if Some(operation) == seen.last() => {
                self.struck.send_replace(true);
                Some(*fault)
            }
            (_, Fault::Crash) if self.has_struck() => Some(Fault::Before),
            (_, Fault::Pause) if self.has_struck() => Some(Fault::Pause),
            _ => None,
        }
    }

    async fn pass<T>(&self, verb: &'static str, path: &Path, operation: impl Future<Output = Result<T>>) -> Result<T> {
        match self.fault_for(verb, path) {
            None | Some(Fault::Unconditional) => return operation.await,
            Some(Fault::Pause) => {
                self.awake.subscribe().wait_for(|awake| *awake).await.unwrap();
                return operation.await;
            }
            Some(Fault::After | Fault::Crash) => drop(operation.await),
            Some(Fault::Before) => {}
        }
        Err(Error::Generic { store: "faulty", source: "an injected fault".into() })
    }
}

#[derive(Clone, Debug)]
struct Faulty {
    inner: Arc<dyn ObjectStore>,
    faults: Arc<Faults>,
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(out)
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, payload: PutPayload, mut options: PutOptions) -> Result<PutResult> {
        if matches!(self.faults.planned, Some((_, Fault::Unconditional))) {
            options.mode = object_store::PutMode::Overwrite;
        }
        self.faults.pass("put", path, self.inner.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.faults.pass("put", path, self.inner.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.faults.pass(if options.head { "head" } else { "get" }, path, self.inner.get_opts(path, options)).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.faults.pass("get", path, self.inner.get_ranges(path, ranges)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.faults.pass("delete", &path, store.inner.delete(&path)).await.map(|()| path.clone()) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing =
            async move { store.faults.pass("list", &prefix, async { Ok(store.inner.list(Some(&prefix))) }).await };
        stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.faults.pass("list", &prefix.cloned().unwrap_or_default(), self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.faults.pass("put", to, self.inner.copy_opts(from, to, options)).await
    }
}
