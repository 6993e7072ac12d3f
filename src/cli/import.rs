//! `rollgate import`.

use anyhow::{Result, ensure};

use super::{
    input::Sources,
    output::{self, complain},
};
use crate::import::{self, Defaults, Gravity, Remark};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Flagger's -mesh-provider, for Canaries that name none
    #[arg(long, default_value = Defaults::FLAGGER_PROVIDER)]
    flagger_provider: String,
    /// Prometheus, for metrics that name no server
    #[arg(long, value_name = "URL", default_value = "http://prometheus:9090")]
    prometheus: String,
}

pub fn run(Arguments { sources, flagger_provider, prometheus }: Arguments) -> Result<()> {
    let (documents, unread) = sources.read()?;
    let (results, others) = import::convert_all(&documents, &Defaults { flagger_provider, prometheus });
    let word = |remark: &Remark| format!("{:?}", remark.gravity).to_lowercase();
    for converted in &results {
        let mut warnings = String::new();
        for remark in &converted.remarks {
            complain(format!("{}: {}: {}: {}", remark.place, word(remark), converted.source, remark.text));
        }
        for remark in converted.remarks.iter().chain(&others) {
            // The plan may be saved and read far from this terminal.
            warnings.extend(
                (remark.gravity == Gravity::Unsafe)
                    .then(|| format!("# UNSAFE: {}\n", remark.text.replace(['\u{2028}', '\u{2029}'], " "))),
            );
        }
        for object in &converted.objects {
            output::document(&format!("---\n{}{}", std::mem::take(&mut warnings), output::yaml(object)?))?;
        }
    }
    others.iter().for_each(|remark| complain(format!("{}: {}: {}", remark.place, word(remark), remark.text)));
    ensure!(unread == 0, "{unread} of the files could not be read; the lines above say why");
    ensure!(
        !results.is_empty(),
        "the input has no Flagger Canary, Argo Rollout or Kruise Rollout; templates are read together with those"
    );
    let count = |gravity| results.iter().filter(|it| it.remarks.iter().any(|remark| remark.gravity == gravity)).count();
    let (refused, weakened) = (count(Gravity::Refused), count(Gravity::Unsafe));
    ensure!(
        refused + weakened == 0,
        "of {} in all, {refused} refused, and {weakened} with remarks that affect safety; see above",
        results.len()
    );
    ensure!(others.iter().all(|it| it.gravity == Gravity::Note), "the input needs rendering; see above");
    Ok(())
}
