//! Starts Ballista's scheduler with medal's codec.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use medal_runtime::{Error, Result};
use tokio::net::TcpListener;

use crate::codec::Codec;
use crate::session::{self, MESSAGE_BYTES, SCHEDULING};

/// Shuffled rows may be personal, so they are kept only as long as a driver needs to fetch its replies.
const KEPT_SECONDS: u64 = 60;

pub struct Scheduler {
    listener: TcpListener,
    pub address: SocketAddr,
    /// How long an executor may be silent before its tasks go to the others.
    pub executor_timeout: Duration,
    pub version: String,
}

impl Scheduler {
    pub async fn bind(address: SocketAddr, executor_timeout: Duration) -> Result<Self> {
        let taken = |cause| crate::cannot_listen(address, &cause);
        let listener = TcpListener::bind(address).await.map_err(taken)?;
        let address = listener.local_addr().map_err(taken)?;
        Ok(Self { listener, address, executor_timeout, version: crate::VERSION.to_owned() })
    }

    /// Returns only if it fails.
    pub async fn serve(self) -> Result<()> {
        let timeout = self.executor_timeout.as_secs();
        let config = Arc::new(SchedulerConfig {
            bind_port: self.address.port(),
            scheduling_policy: SCHEDULING,
            executor_timeout_seconds: timeout,
            no_executors_grace_period_seconds: timeout,
            expire_dead_executor_interval_seconds: 1,
            finished_job_data_clean_up_interval_seconds: KEPT_SECONDS,
            finished_job_state_clean_up_interval_seconds: KEPT_SECONDS,
            grpc_server_max_decoding_message_size: MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MESSAGE_BYTES,
            grpc_client_max_message_size: MESSAGE_BYTES,
            override_config_producer: Some(Arc::new(session::blank)),
            override_session_builder: Some(Arc::new(session::for_reading_plans)),
            override_physical_codec: Some(Arc::new(Codec { version: self.version, ..Codec::default() })),
            ..SchedulerConfig::default()
        });
        let serving = async {
            let cluster = BallistaCluster::new_from_config(&config).await?;
            let server = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
            start_grpc_service_with_listener(self.listener, server).await
        };
        serving.await.map_err(|cause| Error::Cluster(format!("the scheduler stopped: {cause}")))
    }
}
