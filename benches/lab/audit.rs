//! Rollgate's requests, as the API server has logged them.

use std::fs;

use jiff::Timestamp;
use rollgate_lab::api::text;
use serde_json::Value;

use crate::Bench;

pub struct Call {
    pub verb: String,
    pub resource: String,
    /// In the API server.
    pub millis: f64,
}

/// The calls that `work` has caused, without those on the Lease. A watch counts when it starts.
pub fn during(bench: &Bench, work: impl FnOnce()) -> Vec<Call> {
    let log = bench.lab.sandbox.directory.join("scratch/audit.log");
    let (before, began) = (fs::read(&log).unwrap().len(), Timestamp::now());
    work();
    let bytes = fs::read(&log).unwrap();
    let entries = bytes[before..].split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    let call = |entry: Value| {
        let (object, verb) = (&entry["objectRef"], text(&entry["verb"]).to_owned());
        let outcome = if entry["responseStatus"]["code"] == 409 { " (conflict)" } else { "" };
        let outcome = if text(&entry["requestURI"]).contains("dryRun") { " (dry run)" } else { outcome };
        let [came, went] =
            ["requestReceivedTimestamp", "stageTimestamp"].map(|it| text(&entry[it]).parse().unwrap_or(began));
        Call {
            verb,
            resource: format!("{}{outcome}", text(&object["resource"])),
            millis: went.duration_since(came).as_millis_f64(),
        }
    };
    // A call is logged when it ends, and a new leader's first list can take long.
    let is_new =
        |entry: &Value| text(&entry["requestReceivedTimestamp"]).parse().is_ok_and(|at: Timestamp| at >= began);
    let is_once = |entry: &Value| (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted");
    let is_ours = |entry: &Value| text(&entry["user"]["username"]).ends_with(":rollgate");
    entries
        .filter(is_ours)
        .filter(is_new)
        .filter(is_once)
        .map(call)
        .filter(|it| !it.resource.starts_with("leases"))
        .collect()
}
