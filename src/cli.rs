//! The command line. Apart from `serve`, every command needs only a kubeconfig.

mod approve;
mod decide;
mod history;
mod release;
mod serve;
mod status;
mod target;
mod undo;
mod wait;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::{
    cluster::Cluster,
    model::{crds, decision::Action, json::one_line},
};

/// A Kubernetes admission gate for progressive delivery
#[derive(Parser)]
#[command(name = "rollgate", version, after_help = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 timed out.")]
struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct Connection {
    /// The namespace; for serve, Rollgate's own [default: the context's]
    #[arg(short, long, global = true, env = "ROLLGATE_NAMESPACE")]
    namespace: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, env = "ROLLGATE_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, env = "ROLLGATE_CONTEXT")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Show where a workload's rollout stands, and what to run next
    Status(status::Arguments),
    /// Approve the gate that a revision is waiting at
    Approve(approve::Arguments),
    /// Return all traffic to the stable pods, and reject the revision
    Rollback(decide::Arguments),
    /// Stop a revision where it is
    Pause(decide::Arguments),
    /// Let a paused revision go on
    Resume(decide::Arguments),
    /// Run a failed revision's template again, with fresh approvals
    Retry(decide::Arguments),
    /// Skip every gate and step that remains; needs the verb bypass
    Bypass(decide::Arguments),
    /// Put back the stable template, or that of a kept revision
    Undo(undo::Arguments),
    /// List a workload's revisions, with who requested and who decided
    History(status::Arguments),
    /// Wait until the template that is stored now is fully rolled out
    Wait(wait::Arguments),
    /// Return workloads to stable and remove every mark, even if the server is gone
    Release(release::Arguments),
    /// Run the webhook, the HTTP API and the worker
    Serve(Box<serve::Arguments>),
    /// Print the CustomResourceDefinitions
    Crds,
}

/// Ends the process with exit code 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TimedOut(String);

struct Session {
    cluster: Cluster,
    namespace: String,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    drop(crate::certs::provider().install_default());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let Err(error) = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(arguments))) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {}", one_line(&format!("{error:#}"), 2000));
    ExitCode::from(if error.is::<TimedOut>() { 3 } else { 1 })
}

async fn run(Arguments { connection, command }: Arguments) -> Result<()> {
    let names_namespace = connection.namespace.is_some();
    let session = connection.open();
    match command {
        Command::Status(arguments) => status::run(&session.await?, arguments).await,
        Command::Approve(arguments) => approve::run(&session.await?, arguments).await,
        Command::Rollback(arguments) => decide::run(&session.await?, Action::Rollback, arguments).await,
        Command::Pause(arguments) => decide::run(&session.await?, Action::Pause, arguments).await,
        Command::Resume(arguments) => decide::run(&session.await?, Action::Resume, arguments).await,
        Command::Retry(arguments) => decide::run(&session.await?, Action::Retry, arguments).await,
        Command::Bypass(arguments) => decide::run(&session.await?, Action::Bypass, arguments).await,
        Command::Undo(arguments) => undo::run(&session.await?, arguments).await,
        Command::History(arguments) => history::run(&session.await?, arguments).await,
        Command::Wait(arguments) => wait::run(&session.await?, arguments).await,
        Command::Release(arguments) => release::run(&session.await?, arguments, names_namespace).await,
        Command::Serve(arguments) => serve::run(session.await?, *arguments).await,
        Command::Crds => crds::all().iter().try_for_each(|crd| {
            say(format!("---\n{}", serde_saphyr::to_string(crd)?.trim_end()));
            Ok(())
        }),
    }
}

impl Connection {
    async fn open(self) -> Result<Session> {
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        let config = match self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(&path)
                    .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await?
            }
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer()
                .await
                .map_err(|_| anyhow::anyhow!("no usable kubeconfig; set KUBECONFIG, or pass --kubeconfig"))?,
        };
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        anyhow::ensure!(crate::model::names::is_service_name(&namespace), "{namespace:?} is not a namespace's name");
        Ok(Session { cluster: Cluster::connect(config)?, namespace })
    }
}

/// Prints text from the cluster without its control characters. A closed pipe is no failure.
fn say(text: impl AsRef<str>) {
    let text: String = text.as_ref().chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect();
    drop(writeln!(std::io::stdout(), "{text}"));
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
