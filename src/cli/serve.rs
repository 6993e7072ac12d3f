//! `rollgate serve`.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::Session;
use crate::app;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: app::Settings,
    /// How log lines are written
    #[arg(long, env = "ROLLGATE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, env = "ROLLGATE_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(session: Session, arguments: Arguments) -> Result<()> {
    // Libraries stay silent: at some levels they log whole requests, tokens included.
    let logs = tracing_subscriber::registry().with(Targets::new().with_target("rollgate", arguments.log_level));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match arguments.log_format {
        LogFormat::Text => logs.with(lines).init(),
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok(app::serve(session.cluster, session.namespace, arguments.settings, stop).await?)
}
