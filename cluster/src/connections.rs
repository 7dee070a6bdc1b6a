//! Connections to other executors, kept between fetches. Ballista's own pool is private to its own engine.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;

const KEPT_IDLE: Duration = Duration::from_secs(30);

struct Idle {
    peer: (String, u16),
    since: Instant,
    client: BallistaClient,
}

#[derive(Default)]
pub struct Connections(Arc<Mutex<Vec<Idle>>>);

impl fmt::Debug for Connections {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} idle connections", self.0.lock().len())
    }
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        customize: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        self.evict_idle().await;
        let (pool, peer) = (Arc::clone(&self.0), (host.to_owned(), port));
        let kept = pool.lock().extract_if(.., |idle| idle.peer == peer).next();
        let client = match kept {
            Some(idle) => idle.client,
            None => {
                let GrpcClientConfig {
                    max_message_size,
                    use_tls,
                    io_retries_times,
                    io_retry_wait_time_ms,
                    initial_connection_window_size,
                    initial_stream_window_size,
                    ..
                } = *config;
                BallistaClient::try_new(
                    host,
                    port,
                    max_message_size,
                    use_tls,
                    customize,
                    io_retries_times,
                    io_retry_wait_time_ms,
                    initial_connection_window_size,
                    initial_stream_window_size,
                )
                .await?
            }
        };
        Ok(PooledClient::new(
            client,
            Box::new(move |client| pool.lock().push(Idle { peer, since: Instant::now(), client })),
        ))
    }

    async fn evict_idle(&self) {
        self.0.lock().retain(|idle| idle.since.elapsed() < KEPT_IDLE);
    }
}
