//! The last operator of every plan: does the job's work on a partition, and gives one row that holds the reply.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::JoinSet;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};
use medal_runtime::cluster::Reply;

use crate::fault::for_ballista;
use crate::host::Host;

#[derive(Debug)]
pub struct WorkExec {
    input: Arc<dyn ExecutionPlan>,
    /// `None` anywhere but on an executor.
    host: Option<Arc<Host>>,
    properties: Arc<PlanProperties>,
}

impl WorkExec {
    pub fn over(input: Arc<dyn ExecutionPlan>, host: Option<Arc<Host>>) -> Arc<dyn ExecutionPlan> {
        let schema = Arc::new(Schema::new(vec![Field::new("reply", DataType::Utf8, false)]));
        let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitions,
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self { input, host, properties: Arc::new(properties) })
    }
}

async fn work(
    host: Arc<Host>,
    input: Arc<dyn ExecutionPlan>,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Reply> {
    let (started, assignment) =
        (Instant::now(), host.assignment(task.session_config().options()).map_err(for_ballista)?);
    (host.log)(format!("{}: a task starts", assignment.table));
    let results = assignment.run(input.execute(partition, task)?).await;
    let outcome = if results.is_ok() { "is done in" } else { "failed after" };
    (host.log)(format!("{}: a task {outcome} {:.2}s", assignment.table, started.elapsed().as_secs_f64()));
    host.keep(assignment);
    Ok(Reply { executor: host.name.clone(), results: results.map_err(for_ballista)? })
}

impl DisplayAs for WorkExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for WorkExec {
    fn name(&self) -> &str {
        "WorkExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(
            children.pop().ok_or_else(|| internal_datafusion_err!("work needs an input"))?,
            self.host.clone(),
        ))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let host = self.host.clone().ok_or_else(|| internal_datafusion_err!("only an executor does work"))?;
        // Dropping the set stops the work, as when Ballista cancels the task.
        let (mut running, threads, schema) = (JoinSet::new(), host.threads.handle(), self.schema());
        running.spawn_on(work(host, Arc::clone(&self.input), partition, task), threads);
        let row = async move {
            let reply = running.join_next().await.ok_or_else(|| internal_datafusion_err!("the work did not start"))?;
            let reply = reply.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
            Ok(RecordBatch::try_new(
                schema,
                vec![Arc::new(StringArray::from(vec![serde_json::json!(reply).to_string()]))],
            )?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(row))))
    }
}
