//! Gives up on a server that has stopped sending. A long read that keeps going is never cut short.

use std::time::Duration;

use async_trait::async_trait;
use medal_common::{ExtractError, PATIENCE, Warning};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::server::{EachRow, Server, Table};

pub struct Patient {
    pub server: Box<dyn Server>,
    pub name: &'static str,
    pub limit: Duration,
}

impl Patient {
    fn stalled(&self) -> ExtractError {
        ExtractError::Stalled { server: self.name, seconds: self.limit.as_secs() }
    }
}

#[async_trait]
impl Server for Patient {
    async fn begin(&mut self, table: &str, is_full: bool) -> Result<(), ExtractError> {
        timeout(self.limit, self.server.begin(table, is_full)).await.map_err(|_| self.stalled())?
    }

    async fn describe(
        &mut self,
        table: &str,
        keeps_text: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Table, ExtractError> {
        timeout(self.limit, self.server.describe(table, keeps_text)).await.map_err(|_| self.stalled())?
    }

    fn catalog(&self) -> &'static str {
        self.server.catalog()
    }

    async fn rows(&mut self, sql: &str, each: &mut EachRow<'_>) -> Result<(), ExtractError> {
        let (limit, stalled) = (self.limit, self.stalled());
        let deadline = Mutex::new(Instant::now() + limit);
        let mut noting = |row: &[Option<&[u8]>]| {
            each(row)?;
            *deadline.lock() = Instant::now() + limit;
            Ok(())
        };
        let silence = async {
            while let Some(deadline) = { Some(*deadline.lock()) }.filter(|deadline| Instant::now() < *deadline) {
                sleep_until(deadline).await;
            }
        };
        tokio::select! {
            biased;
            read = self.server.rows(sql, &mut noting) => read,
            () = silence => Err(stalled),
        }
    }

    fn warnings(&self) -> Vec<Warning> {
        self.server.warnings()
    }

    async fn close(self: Box<Self>) {
        // The rows are all read, so a failure to say goodbye loses nothing.
        let _ = timeout(PATIENCE, self.server.close()).await;
    }
}
