//! The memory pool. It lets only those operators spill that give the right rows when they do.

use std::fmt;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

const NO_EQUALITY: &str = "a join that compares no columns with `=` does not fit in memory: \
                           raise --memory-limit, or add an equality to its condition";

#[derive(Debug)]
pub struct Pool(FairSpillPool);

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self(FairSpillPool::new(bytes))
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (consumer, grown) = (reservation.consumer(), self.0.try_grow(reservation, additional));
        match grown {
            // Told that memory is exhausted, it would go on in pieces, and lose or repeat the rows that match nothing.
            Err(_) if consumer.name().starts_with("NestedLoopJoin") => {
                Err(DataFusionError::Execution(NO_EQUALITY.to_owned()))
            }
            // Two of its inputs that spill at once can wait for each other for ever. It holds only rows in passing.
            Err(_) if consumer.name().starts_with("RepartitionExec") && consumer.can_spill() => {
                self.0.grow(reservation, additional);
                Ok(())
            }
            other => other,
        }
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.0.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.0.shrink(reservation, shrink);
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
