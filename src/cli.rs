//! The command line. Apart from `serve`, every command needs only a kubeconfig.

mod approve;
mod calls;
mod dashboard;
mod decide;
mod diff;
mod doctor;
mod findings;
mod free;
mod freeze;
mod history;
mod import;
mod input;
mod installation;
mod inventory;
mod kubeconfig;
mod lint;
mod list;
mod logs;
mod outlook;
mod output;
mod protection;
mod quota;
mod restart;
mod serve;
mod status;
mod target;
mod undo;
mod wait;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::output::{complain, say};
use crate::{
    cluster::{self, Cluster},
    model::{crds, decision::Action, handle::Handle, json::one_line},
    server::openapi,
    view::reference,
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
    /// List gated workloads, idle ones too
    #[command(visible_alias = "ls")]
    List(list::Arguments),
    /// Show where a workload's rollout stands, and what to run next
    Status(status::Arguments),
    /// Show how the held template differs from stable, or one revision from another
    Diff(diff::Arguments),
    /// Print the logs of the canary's pods, or the last lines of one that crashed
    Logs(logs::Arguments),
    /// Approve the gate that a revision is waiting at
    #[command(visible_alias = "promote")]
    Approve(approve::Arguments),
    /// Return all traffic to the stable pods, and reject the revision
    #[command(visible_alias = "abort")]
    Rollback(decide::Arguments),
    /// Stop a revision where it is
    Pause(decide::Arguments),
    /// Let a paused revision go on
    Resume(decide::Arguments),
    /// Run a failed revision's template again, with fresh approvals
    Retry(decide::Arguments),
    /// Skip every gate and step that remains; needs the verb bypass
    Bypass(decide::Arguments),
    /// Keep every rollout of a namespace, or of all, from starting, leaving a step or beginning its promotion
    Freeze(freeze::Arguments),
    /// Lift the freezes that `freeze` has declared there
    #[command(visible_alias = "thaw")]
    Unfreeze(freeze::Scope),
    /// Put back the stable template, or that of a kept revision
    Undo(undo::Arguments),
    /// Replace the stable pods one by one, whether or not a change is held
    Restart(restart::Arguments),
    /// List a workload's revisions, with who requested and who decided
    History(history::Arguments),
    /// Wait until the template that is stored now is fully rolled out
    Wait(wait::Arguments),
    /// Return workloads to stable and remove every mark, even if the server is gone
    Release(free::Arguments),
    /// Serve a page on this machine to follow and approve rollouts, with your own rights
    Dashboard(dashboard::Arguments),
    /// Check the installation and what a change of a workload would meet, and name the fix for what is wrong
    Doctor(doctor::Arguments),
    /// Check plans without a cluster, and print the timeline that each would give
    Lint(lint::Arguments),
    /// Print plans and workloads for Flagger's, Argo Rollouts' or Kruise Rollouts' objects
    Import(import::Arguments),
    /// Run the webhook, the HTTP API and the worker
    Serve(Box<serve::Arguments>),
    /// Print the CustomResourceDefinitions
    Crds {
        /// Print the reference of a plan's fields instead
        #[arg(long)]
        markdown: bool,
        /// Print the reference of a revision's status and reasons instead
        #[arg(long, conflicts_with = "markdown")]
        status_markdown: bool,
    },
    /// Print the HTTP API's OpenAPI document
    Openapi,
    /// Print a script that completes commands and flags in your shell
    #[command(visible_alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

/// Ends the process with exit code 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TimedOut(String);

struct Session {
    cluster: Cluster,
    namespace: String,
}

impl Session {
    fn within(&self, namespace: &str) -> Self {
        Self { cluster: self.cluster.clone(), namespace: namespace.to_owned() }
    }
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse_from(with_joined_target(std::env::args_os().collect()));
    drop(crate::certs::provider().install_default());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let Err(error) = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(arguments))) else {
        return ExitCode::SUCCESS;
    };
    let message = error
        .downcast_ref::<cluster::Error>()
        .filter(|_| error.chain().count() == 1)
        .map_or(format!("{error:#}"), cluster::Error::explained);
    complain(format!("error: {}", one_line(&message, 2000)));
    ExitCode::from(if error.is::<TimedOut>() { 3 } else { 1 })
}

/// kubectl also takes a kind and a name as two words.
fn with_joined_target(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_pair = |it: &[OsString]| {
        let [before, kind, name] = [0, 1, 2].map(|index| it[index].to_string_lossy());
        let takes_text = "lint import -n --namespace --context --reason --release --plan -l --selector -c --container";
        let is_value = takes_text.split(' ').any(|word| word == before);
        !is_value && Handle::parse(&format!("{kind}/{name}")).is_some()
    };
    if let Some(index) = words.windows(3).position(is_pair) {
        let name = words.remove(index + 2);
        words[index + 1].extend([OsString::from("/"), name]);
    }
    words
}

async fn run(Arguments { connection, command }: Arguments) -> Result<()> {
    let names_namespace = connection.namespace.is_some();
    let session = connection.open();
    match command {
        Command::Status(arguments) => status::run(&session.await?, arguments).await,
        Command::List(arguments) => list::run(&session.await?, arguments).await,
        Command::Diff(arguments) => diff::run(&session.await?, arguments).await,
        Command::Logs(arguments) => logs::run(&session.await?, arguments).await,
        Command::Dashboard(arguments) => dashboard::run(session.await?, arguments, names_namespace).await,
        Command::Doctor(arguments) => doctor::run(&session.await?, arguments).await,
        Command::Lint(arguments) => lint::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Approve(arguments) => approve::run(&session.await?, arguments).await,
        Command::Rollback(arguments) => decide::run(&session.await?, Action::Rollback, arguments).await,
        Command::Pause(arguments) => decide::run(&session.await?, Action::Pause, arguments).await,
        Command::Resume(arguments) => decide::run(&session.await?, Action::Resume, arguments).await,
        Command::Retry(arguments) => decide::run(&session.await?, Action::Retry, arguments).await,
        Command::Bypass(arguments) => decide::run(&session.await?, Action::Bypass, arguments).await,
        Command::Freeze(arguments) => freeze::run(&session.await?, arguments).await,
        Command::Unfreeze(scope) => freeze::lift(&session.await?, scope).await,
        Command::Undo(arguments) => undo::run(&session.await?, arguments).await,
        Command::Restart(arguments) => restart::run(&session.await?, arguments).await,
        Command::History(arguments) => history::run(&session.await?, arguments).await,
        Command::Wait(arguments) => wait::run(&session.await?, arguments).await,
        Command::Release(arguments) => free::run(session.await?, arguments, names_namespace).await,
        Command::Serve(arguments) => serve::run(session.await?, *arguments).await,
        Command::Crds { markdown: true, .. } => output::document(reference::markdown().trim_end()),
        Command::Crds { status_markdown: true, .. } => output::document(reference::status_markdown().trim_end()),
        Command::Crds { .. } => {
            crds::of_every_group().try_for_each(|crd| output::document(&format!("---\n{}", output::yaml(&crd)?)))
        }
        Command::Openapi => output::document(&format!("{:#}", openapi::document())),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rollgate", &mut script);
            output::document(&String::from_utf8_lossy(&script))
        }
    }
}

impl Connection {
    async fn open(self) -> Result<Session> {
        let config = kubeconfig::load(self.kubeconfig, self.context).await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        anyhow::ensure!(crate::model::names::is_service_name(&namespace), "{namespace:?} is not a namespace's name");
        Ok(Session { cluster: Cluster::connect(config)?, namespace })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
