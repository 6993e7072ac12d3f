//! `cargo bench [-- GROUP...]` measures a release build, each group in a lab of its own, and prints a table.
//!
//! `cargo test --bench lab` runs every group at a tiny size, which shows only that they work.

mod admission;
mod audit;
mod cluster;
mod crowd;
mod faults;
mod flood;
mod herd;
mod idle;
mod logs;
mod node;
mod reaction;
mod requests;
mod restarts;
mod soak;
mod table;
mod throughput;
mod usage;
mod webhook;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use rollgate_lab::{
    Lab,
    sandbox::{self, Nodes, Sandbox},
    server::NAMESPACE,
};

/// The product's own, for the servers that it is compared with.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Group = (&'static str, fn(&Bench));

/// The last two run only when they are named.
const GROUPS: [Group; 13] = [
    ("update", admission::update),
    ("review", admission::review),
    ("flood", flood::run),
    ("rollback", reaction::rollback),
    ("crowd", crowd::run),
    ("writes", requests::run),
    ("node", node::run),
    ("many", throughput::many),
    ("endurance", throughput::endurance),
    ("logs", logs::run),
    ("idle", idle::run),
    ("restarts", restarts::run),
    ("soak", soak::run),
];

pub struct Bench {
    pub lab: Lab,
    is_full: bool,
}

impl Bench {
    pub fn size(&self, full: usize, tiny: usize) -> usize {
        if self.is_full { full } else { tiny }
    }
}

fn main() -> Result<ExitCode> {
    webhook::serve_constant_if_asked();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_full = arguments.iter().any(|it| it == "--bench");
    if let Some(sandbox) = Sandbox::current()? {
        let chosen = fs::read_to_string(sandbox.directory.join("groups"))?;
        let bench = Bench { lab: Lab::start(sandbox, Path::new(env!("CARGO_BIN_EXE_rollgate")))?, is_full };
        if bench.lab.sandbox.nodes == Nodes::Simulated {
            // The lab turns every option on, and these figures are for the chart's defaults.
            let values = "replicaCount=0,egress.allow={10.2.0.0/24}";
            bench.lab.helm(&format!("upgrade rollgate charts/rollgate -n {NAMESPACE} --set {values}")).ok();
            bench.lab.server.stop_all();
            bench.lab.server.restore();
        }
        GROUPS.iter().filter(|(name, _)| chosen.split(' ').any(|it| it == *name)).for_each(|(_, run)| run(&bench));
        std::process::exit(0);
    }
    let all = GROUPS.map(|(name, _)| name);
    let mut chosen: Vec<&str> = arguments.iter().map(String::as_str).filter(|it| !it.starts_with('-')).collect();
    ensure!(chosen.iter().all(|it| all.contains(it)), "the groups are {}", all.join(", "));
    if chosen.is_empty() {
        chosen.extend(&all[..all.len() - 2 * usize::from(is_full)]);
    }
    table::heading();
    if let Some(obstacle) = sandbox::real_node_obstacle().filter(|_| chosen.contains(&"node")) {
        table::plain("The group node is skipped", &obstacle);
        chosen.retain(|it| *it != "node");
    }
    if !is_full {
        chosen.sort_by_key(|it| *it == "node");
    }
    for groups in chosen.chunk_by(|_, next| !is_full && *next != "node") {
        let prepare = |directory: &Path| {
            if groups.iter().any(|it| ["writes", "idle"].contains(it)) {
                rollgate_lab::audit_rollgate(directory)?;
            }
            Ok(fs::write(directory.join("groups"), groups.join(" "))?)
        };
        if !sandbox::enter(if groups == ["node"] { Nodes::Real } else { Nodes::Simulated }, prepare)? {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
