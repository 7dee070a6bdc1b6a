//! What an executor keeps between tasks.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::config::ConfigOptions;
use medal_runtime::cluster::{Assignment, Worker};
use medal_runtime::{Error, Options, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::session::Job;

/// Plans are walked by recursion, and Ballista's own threads have small stacks.
pub const STACK_BYTES: usize = 64 << 20;
/// An assignment may hold a dimension's keys, which the job's next task should not have to read again.
const KEPT_IDLE: Duration = Duration::from_secs(10);

pub type Log = Box<dyn Fn(String) + Send + Sync>;

pub struct Host {
    pub name: String,
    pub log: Log,
    /// Apart from the threads that send heartbeats, which long work must not hold up.
    pub threads: &'static Runtime,
    worker: Worker,
    assignments: Mutex<HashMap<String, Weak<Assignment>>>,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.name)
    }
}

pub fn no_thread(cause: std::io::Error) -> Error {
    Error::Cluster(format!("an executor cannot start a thread: {cause}"))
}

impl Host {
    pub fn new(name: String, options: &Options, log: Log) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let threads =
            builder.worker_threads(options.threads.max(1)).thread_stack_size(STACK_BYTES).enable_all().build();
        // A runtime cannot be dropped from inside another, and this one is needed until the process ends.
        let threads = Box::leak(Box::new(threads.map_err(no_thread)?));
        Ok(Self { name, log, threads, worker: Worker::new(options)?, assignments: Mutex::default() })
    }

    /// The assignment of the job whose settings these are.
    pub fn assignment(&self, options: &ConfigOptions) -> Result<Arc<Assignment>> {
        let job = options.extensions.get::<Job>().cloned().unwrap_or_default();
        let mut assignments = self.assignments.lock();
        assignments.retain(|_, assignment| assignment.strong_count() > 0);
        if let Some(assignment) = assignments.get(&job.id).and_then(Weak::upgrade) {
            return Ok(assignment);
        }
        let planned = std::thread::scope(|scope| {
            let planner = std::thread::Builder::new().stack_size(STACK_BYTES);
            planner.spawn_scoped(scope, || self.worker.assignment(&job.brief)).map(|planner| planner.join())
        });
        let failed = |_| Error::Cluster("an executor failed to plan its task: see its output".to_owned());
        let assignment = Arc::new(planned.map_err(no_thread)?.map_err(failed)??);
        assignments.insert(job.id, Arc::downgrade(&assignment));
        self.keep(Arc::clone(&assignment));
        Ok(assignment)
    }

    pub fn keep(&self, assignment: Arc<Assignment>) {
        self.threads.spawn(async move {
            tokio::time::sleep(KEPT_IDLE).await;
            drop(assignment);
        });
    }
}
