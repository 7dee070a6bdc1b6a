//! Starts a Ballista executor that does medal's work.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use medal_runtime::{Error, Options, Result};

use crate::codec::Codec;
use crate::host::Host;
use crate::session::{self, MESSAGE_BYTES, SCHEDULING};
use crate::stores::Stores;
use crate::{Address, Ballista, VERSION};

pub struct Executor {
    pub scheduler: Address,
    pub bind: IpAddr,
    /// 0 takes any that is free.
    pub port: u16,
    /// The name by which the others reach it. By default, its address.
    pub advertise: Option<String>,
    /// Its threads and its memory.
    pub options: Options,
}

impl Executor {
    /// Runs until a signal stops it. `log` hears when it starts, and of each task.
    pub async fn serve(self, log: impl Fn(String) + Send + Sync + 'static) -> Result<()> {
        Ballista { scheduler: self.scheduler.clone(), small_bytes: 0 }.greet().await?;
        let address = SocketAddr::new(self.bind, self.free_port()?);
        let host_in_url = if self.bind.is_ipv6() { format!("[{}]", self.bind) } else { self.bind.to_string() };
        let shuffles = tempfile::Builder::new().prefix("medal-shuffle-").tempdir();
        let shuffles = shuffles.map_err(|cause| Error::Io { path: std::env::temp_dir(), cause })?;
        let defaults = ExecutorProcessConfig::default();
        let host = Host::new(defaults.executor_id.clone(), &self.options, Box::new(log))?;
        (host.log)(format!("executor {} of {} listens on {address}", host.name, self.scheduler));
        let config = ExecutorProcessConfig {
            external_host: self.advertise.or((!self.bind.is_unspecified()).then(|| host_in_url.clone())),
            bind_host: host_in_url,
            port: address.port(),
            // It has no second port, and the scheduler must not call on one that is another program's.
            grpc_port: address.port(),
            task_scheduling_policy: SCHEDULING,
            scheduler_host: self.scheduler.host,
            scheduler_port: self.scheduler.port,
            vcores: self.options.threads.max(1),
            work_dir: Some(shuffles.path().to_string_lossy().into_owned()),
            // The rest is for medal's own work, and for files being read and written.
            memory_pool_size: Some((self.options.memory_limit as u64 / 2).max(1)),
            grpc_max_decoding_message_size: MESSAGE_BYTES,
            grpc_max_encoding_message_size: MESSAGE_BYTES,
            override_config_producer: Some(Arc::new(session::blank)),
            override_runtime_producer: Some(Arc::new(|_| Stores::Real.runtime())),
            override_physical_codec: Some(Arc::new(Codec {
                version: VERSION.to_owned(),
                host: Some(Arc::new(host)),
                ..Codec::default()
            })),
            ..defaults
        };
        let stopped = start_executor_process(Arc::new(config)).await;
        stopped.map_err(|cause| Error::Cluster(format!("the executor stopped: {cause}")))
    }

    /// Ballista binds its own socket, and ends quietly if it cannot.
    fn free_port(&self) -> Result<u16> {
        let address = SocketAddr::new(self.bind, self.port);
        let bound = TcpListener::bind(address).and_then(|listener| listener.local_addr());
        Ok(bound.map_err(|cause| crate::cannot_listen(address, &cause))?.port())
    }
}
