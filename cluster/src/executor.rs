//! Starts a Ballista executor that does medal's work.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use medal_runtime::{Error, Options, Result};

use crate::codec::Codec;
use crate::host::Host;
use crate::session::{self, MESSAGE_BYTES};
use crate::stores::Stores;
use crate::{Address, Ballista, VERSION, host_in_url};

pub struct Executor {
    pub scheduler: Address,
    pub bind: IpAddr,
    /// It listens on this port and the next. By default, on any two that are free.
    pub port: Option<u16>,
    /// The name by which the others reach it. By default, the address that it is bound to.
    pub advertise: Option<String>,
    /// Its threads and its memory.
    pub options: Options,
}

impl Executor {
    /// Runs until a signal stops it. `log` hears when it starts, and of each task.
    pub async fn serve(self, log: impl Fn(String) + Send + Sync + 'static) -> Result<()> {
        Ballista { scheduler: self.scheduler.clone(), small_bytes: 0 }.greet().await?;
        let [port, grpc_port] = self.ports()?;
        let shuffles = tempfile::Builder::new().prefix("medal-shuffle-").tempdir();
        let shuffles = shuffles.map_err(|cause| Error::Io { path: std::env::temp_dir(), cause })?;
        let defaults = ExecutorProcessConfig::default();
        let host = Host::new(defaults.executor_id.clone(), &self.options, Box::new(log))?;
        (host.log)(format!(
            "executor {} of {} listens on {}, ports {port} and {grpc_port}",
            host.name, self.scheduler, self.bind
        ));
        let config = ExecutorProcessConfig {
            bind_host: host_in_url(self.bind),
            external_host: Some(self.advertise.unwrap_or(host_in_url(self.bind))),
            port,
            grpc_port,
            scheduler_host: self.scheduler.host,
            scheduler_port: self.scheduler.port,
            vcores: self.options.threads.max(1),
            work_dir: Some(shuffles.path().to_string_lossy().into_owned()),
            // The rest is for medal's own work, and for files being read and written.
            memory_pool_size: Some((self.options.memory_limit as u64 / 2).max(1)),
            executor_heartbeat_interval_seconds: 1,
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

    /// Ballista binds its own sockets, and ends quietly if it cannot.
    fn ports(&self) -> Result<[u16; 2]> {
        let bind = |port: u16| {
            let address = SocketAddr::new(self.bind, port);
            let bound = TcpListener::bind(address).and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
            bound.map_err(|cause| {
                Error::Cluster(format!("cannot listen on {address} ({cause}): change --bind or --port"))
            })
        };
        let (first, second) =
            (bind(self.port.unwrap_or(0))?, bind(self.port.map_or(0, |port| port.saturating_add(1)))?);
        Ok([first.0, second.0])
    }
}
