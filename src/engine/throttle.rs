//! Keeping a chore that grows with the queue to a small share of the time.

use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Throttle {
    last: Option<(Instant, Duration)>,
}

impl Throttle {
    pub fn is_due(&self, every: Duration) -> bool {
        let is_cheap = |cost: Duration| cost < Duration::from_millis(1);
        self.last.is_none_or(|(at, cost)| {
            at.elapsed() >= if is_cheap(cost) { every } else { every.max(cost * 20) }
        })
    }

    pub fn done(&mut self, started: Instant) {
        self.last = Some((Instant::now(), started.elapsed()));
    }
}
