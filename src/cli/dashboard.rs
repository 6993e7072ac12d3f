//! `rollgate dashboard`.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use tokio::{net::TcpListener, sync::watch};

use super::{Session, output::say};
use crate::server::{
    dashboard::{self, Dashboard},
    listen::{self, Stage},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(short, long, default_value = "0", hide_default_value = true)]
    port: u16,
    /// Show every namespace in which you have rights. That is the default without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub async fn run(Session { cluster, namespace }: Session, arguments: Arguments, names_namespace: bool) -> Result<()> {
    let user = cluster.own_user().await?;
    let shows_all = arguments.all_namespaces || !names_namespace;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; pass another --port", arguments.port))?;
    let random: [u8; 24] = ring::rand::generate(&ring::rand::SystemRandom::new())
        .ok()
        .context("the system gives no random numbers")?
        .expose();
    let (token, port) = (random.map(|byte| format!("{byte:02x}")).concat(), listener.local_addr()?.port());
    // A browser sends no fragment, so the token stays out of requests' lines and referrers.
    say(format!("http://127.0.0.1:{port}/#token={token}"));
    say(format!("Whoever has this link acts as {}, until you press Ctrl-C.", user.username));
    let dashboard = Dashboard { cluster, user, namespace: if shows_all { String::new() } else { namespace }, token };
    let (_serving, stage) = watch::channel(Stage::Serving);
    listen::serve(listener, None, dashboard::router(dashboard), stage).await;
    Ok(())
}
