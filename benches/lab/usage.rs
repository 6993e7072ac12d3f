//! What a process has used.

use std::fs;

use crate::Bench;

/// A line of its status in MiB: `VmRSS` now, or `VmHWM` at its peak.
pub fn memory(process: u32, key: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

pub fn leader(bench: &Bench) -> u32 {
    bench.lab.server.process_id(bench.lab.server.leader())
}

pub fn cpu_seconds(process: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let nanos = |path: std::path::PathBuf| fs::read_to_string(path).ok()?.split(' ').next()?.parse::<f64>().ok();
    threads.filter_map(|thread| nanos(thread.path().join("schedstat"))).sum::<f64>() / 1e9
}

/// The CPU seconds of the lab's processes that have this name.
pub fn cpu_seconds_of(name: &str) -> f64 {
    let processes = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    let is_named = |id: &u32| fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|it| it.trim() == name);
    processes.filter(is_named).map(cpu_seconds).sum()
}

pub fn api_server_metrics(bench: &Bench) -> String {
    let (api, request) = (&bench.lab.api, http::Request::get("/metrics").body(Vec::new()).unwrap());
    api.runtime.block_on(api.client.request_text(request)).unwrap()
}

/// Of the metric's series that have all of these texts.
pub fn sum(metrics: &str, name: &str, series: &[&str]) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && series.iter().all(|it| line.contains(it)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).fold(0.0, |sum, it| sum + it)
}
