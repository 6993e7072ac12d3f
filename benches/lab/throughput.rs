//! What many rollouts cost: at once, and in a row.

use std::time::Instant;

use crate::{
    Bench,
    herd::{self, Herd},
    table::{self, Samples, figure},
    usage,
};

const PROGRAMS: [&str; 3] = ["kube-apiserver", "etcd", "kube-controller"];

#[derive(Default)]
pub struct Costs {
    time: Samples,
    /// The seconds of each of [`PROGRAMS`].
    cpu: [Samples; 3],
}

impl Costs {
    pub fn add(&mut self, work: impl FnOnce()) {
        let before = PROGRAMS.map(usage::cpu_seconds_of);
        self.time.time(work);
        for ((program, before), used) in PROGRAMS.iter().zip(before).zip(&mut self.cpu) {
            used.0.push(usage::cpu_seconds_of(program) - before);
        }
    }

    pub fn compare(what: &str, ours: &Self, native: &Self) {
        table::medians(
            &format!("{what}, against rolling updates"),
            "s",
            &ours.time.in_seconds(),
            &native.time.in_seconds(),
        );
        for (index, program) in PROGRAMS.iter().enumerate() {
            table::medians(&format!("The CPU time of {program} for that"), "s", &ours.cpu[index], &native.cpu[index]);
        }
    }
}

pub fn many(bench: &Bench) {
    let (all, leader) = (bench.size(500, 2), usage::leader(bench));
    herd::prepare(bench, "many");
    let herds = [("gated", Some("many")), ("native", None)].map(|(name, plan)| Herd::new(bench, name, plan, (all, 2)));
    let (mut versions, used) = (2.., usage::cpu_seconds(leader));
    for count in [all.div_ceil(10), all] {
        let mut costs = <[Costs; 2]>::default();
        for version in versions.by_ref().take(bench.size(3, 1)) {
            herds.iter().zip(&mut costs).for_each(|(herd, costs)| costs.add(|| herd.roll(bench, count, version)));
        }
        Costs::compare(&format!("{count} rollouts of 2 pods at once"), &costs[0], &costs[1]);
        table::plain("The leader's CPU time until then", &format!("{:.1} s", usage::cpu_seconds(leader) - used));
        table::plain("Its peak memory until then", &format!("{:.1} MiB", usage::memory(leader, "VmHWM")));
    }
}

pub fn endurance(bench: &Bench) {
    let (lanes, rounds, leader) = (bench.size(20, 1), bench.size(100, 2), usage::leader(bench));
    herd::prepare(bench, "endurance");
    let herds: Vec<Herd> =
        (0..lanes).map(|it| Herd::new(bench, &format!("lane{it}"), Some("endurance"), (1, 0))).collect();
    let (mut marks, mut began) = (Vec::new(), Instant::now());
    for tenth in (0..rounds).collect::<Vec<_>>().chunks(rounds.div_ceil(10)) {
        std::thread::scope(|threads| {
            herds
                .iter()
                .for_each(|herd| drop(threads.spawn(|| tenth.iter().for_each(|round| herd.roll(bench, 1, round + 2)))))
        });
        marks.push((
            usage::memory(leader, "VmRSS"),
            std::mem::replace(&mut began, Instant::now()).elapsed().as_secs_f64(),
        ));
    }
    let (memory, times): (Vec<_>, Vec<_>) =
        marks.into_iter().map(|(memory, time)| (figure(memory), figure(time))).unzip();
    let what = format!("Memory after each tenth of {} rollouts of {lanes} workloads with no replicas", lanes * rounds);
    table::plain(&what, &format!("{} MiB", memory.join(", ")));
    table::plain("The time of each tenth", &format!("{} s", times.join(", ")));
}
