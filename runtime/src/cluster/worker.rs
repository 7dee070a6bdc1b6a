//! An executor's side: turns a brief into work, and does it for one partition at a time.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::ScalarUDF;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use medal_plan::TableName;
use object_store::ObjectStore;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Functions, wire};
use crate::engine::Engine;
use crate::store::Folder;
use crate::table::KeySet;
use crate::{Error, Options, Result, gold, silver, source};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Type(Box<source::TypeJob>),
    Silver(Box<silver::SilverJob>),
    Model(Box<gold::ModelJob>),
    Compare(Box<gold::CompareJob>),
}

/// All that every partition of a job has to be told.
#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub table: TableName,
    pub job: Job,
    pub batch_rows: usize,
    pub file_rows: usize,
    /// The digest of the driver's functions.
    pub functions: String,
    pub key_sets: Vec<Arc<KeySet>>,
}

/// From one partition's input to its results, as JSON.
pub(crate) type Work = Box<dyn Fn(SendableRecordBatchStream) -> BoxFuture<'static, Result<Vec<String>>> + Send + Sync>;

/// For a job whose input is rows.
pub(crate) fn per_partition<S, R, F>(shared: S, work: fn(Arc<S>, SendableRecordBatchStream) -> F) -> Work
where
    S: Send + Sync + 'static,
    R: Serialize,
    F: Future<Output = Result<R>> + Send + 'static,
{
    let shared = Arc::new(shared);
    Box::new(move |rows| work(Arc::clone(&shared), rows).map(|result| Ok(vec![wire::encode(&result?)?])).boxed())
}

/// For a job whose input is a list of tasks. Each result keeps its task's number.
pub(crate) fn per_task<S, T, R, F>(shared: S, work: fn(Arc<S>, T) -> F) -> Work
where
    S: Send + Sync + 'static,
    T: DeserializeOwned + Send + 'static,
    R: Serialize,
    F: Future<Output = Result<R>> + Send + 'static,
{
    let shared = Arc::new(shared);
    Box::new(move |tasks| {
        let shared = Arc::clone(&shared);
        let all = async move {
            let (mut results, batches) = (Vec::new(), tasks.try_collect::<Vec<_>>().await?);
            let texts = batches.iter().filter_map(|batch| batch.columns().first()?.as_string_opt::<i32>());
            for text in texts.flatten().flatten().collect::<Vec<_>>() {
                let (place, task): (usize, T) = wire::decode(text)?;
                results.push(wire::encode(&(place, work(Arc::clone(&shared), task).await?))?);
            }
            Ok(results)
        };
        all.boxed()
    })
}

/// What an executor's jobs share: its memory and its threads.
pub struct Worker {
    engine: Engine,
}

/// A job, ready for any of its partitions.
pub struct Assignment {
    /// The table that it is for.
    pub table: TableName,
    work: Work,
    functions: Vec<Arc<ScalarUDF>>,
}

impl Worker {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { engine: Engine::new(options)? })
    }

    /// Plans SQL, and so needs as deep a stack as compiling it did.
    pub fn assignment(&self, brief: &str) -> Result<Assignment> {
        let brief: Brief = wire::decode(brief)?;
        let (engine, mut functions) = (self.engine.sized(brief.batch_rows, brief.file_rows), Functions::default());
        let work = match brief.job {
            Job::Type(job) => job.prepare(engine)?,
            Job::Silver(job) => job.prepare(engine, &mut functions)?,
            Job::Model(job) => job.prepare(engine, &mut functions)?,
            Job::Compare(job) => job.prepare(engine),
        };
        if functions.digest() != brief.functions {
            let fault = "an executor plans the mapping differently from the driver: run one build of medal on all";
            return Err(Error::Cluster(fault.to_owned()));
        }
        functions.list.extend(brief.key_sets.iter().map(|keys| Arc::new(keys.function())));
        Ok(Assignment { table: brief.table, work, functions: functions.list })
    }

    /// The store that a scan in a submitted plan names.
    pub fn store(url: &Url) -> Result<Arc<dyn ObjectStore>> {
        Ok(Folder::of_scan_url(url)?.store)
    }
}

impl Assignment {
    pub fn function(&self, place: usize) -> Option<&Arc<ScalarUDF>> {
        self.functions.get(place)
    }

    /// Its results, for a [`super::Reply`].
    pub fn run(&self, partition: SendableRecordBatchStream) -> BoxFuture<'static, Result<Vec<String>>> {
        (self.work)(partition)
    }
}
