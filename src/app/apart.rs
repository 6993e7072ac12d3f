//! A port with a thread of its own, so that no flood of it stands in admission's queue.

use tokio::sync::oneshot;

/// Returns why it ended. `serve` must make its listener and its client itself, for the new runtime to drive them.
pub(super) async fn on_own_thread(
    what: &str,
    serve: impl Future<Output = anyhow::Result<()>> + Send + 'static,
) -> String {
    let (sender, ended) = oneshot::channel();
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve);
    std::thread::spawn(|| sender.send(run()));
    match ended.await {
        Ok(Err(error)) => format!("cannot serve {what}: {error}"),
        _ => format!("{what} ended"),
    }
}
