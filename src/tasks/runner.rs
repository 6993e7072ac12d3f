//! Runs the tasks that one workload wants now, cancels the rest, and keeps what they measured.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::{AbortHandle, JoinSet};

use super::Context;
use crate::effects::{Measurement, Reading, Task};

/// For each check. A comparison needs all of its results since the status was written, which is up to a minute ago.
const MOST_KEPT: usize = 64;
const MOST_IN_ALL: usize = 256;

#[derive(Default)]
pub struct Runner {
    running: Vec<(Task, AbortHandle)>,
    tasks: JoinSet<Measurement>,
    /// Oldest first.
    pub measurements: Vec<Measurement>,
}

impl Runner {
    pub fn want(&mut self, context: &Arc<Context>, namespace: &str, wanted: Vec<Task>) {
        for (task, handle) in self.running.extract_if(.., |(task, _)| !wanted.iter().any(|it| it.is_same_as(task))) {
            handle.abort();
            context.abandon(namespace, task);
        }
        for task in wanted {
            if self.running.iter().all(|(running, _)| !running.is_same_as(&task)) {
                let (context, namespace, copy) = (context.clone(), namespace.to_owned(), task.clone());
                let handle = self.tasks.spawn(async move {
                    let reading = context.perform(&namespace, &copy).await;
                    Measurement { scope: copy.scope, ended: Timestamp::now(), reading }
                });
                self.running.push((task, handle));
            }
        }
    }

    /// Returns when there is a new measurement.
    pub async fn measured(&mut self) {
        self.next_is_alarming().await;
    }

    /// Waits for a new measurement, and returns whether it can roll the revision back.
    pub(crate) async fn next_is_alarming(&mut self) -> bool {
        loop {
            match self.tasks.join_next_with_id().await {
                Some(Ok((id, measurement))) if self.running.iter().any(|(_, handle)| handle.id() == id) => {
                    let ended = self.running.extract_if(.., |(_, handle)| handle.id() == id).last();
                    let is_alarming = ended.is_some_and(|(task, _)| task.is_alarmed_by(&measurement.reading));
                    self.keep(measurement);
                    return is_alarming;
                }
                // A dead task ends the process, as every other does.
                Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Some(_) => {}
                None => std::future::pending().await,
            }
        }
    }

    fn keep(&mut self, new: Measurement) {
        self.measurements.drain(..self.measurements.len().saturating_sub(MOST_IN_ALL));
        let alike: Vec<usize> =
            (0..self.measurements.len()).filter(|index| self.measurements[*index].scope == new.scope).collect();
        if alike.len() >= if matches!(new.reading, Reading::Polled(..)) { 1 } else { MOST_KEPT } {
            self.measurements.remove(alike[0]);
        }
        self.measurements.push(new);
    }
}
