//! Certificates that something else issues, such as cert-manager, read from a directory.

use std::{io::Read, path::PathBuf, time::Duration};

use jiff::Timestamp;

use super::{Error, Pair, Serving, pair::unexpired, trust};
use crate::cluster::Cluster;

/// A mounted Secret changes by swapping a link, which no watch on a file would see.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const LARGEST_FILE: u64 = 1 << 20;

pub struct Mounted {
    pub cluster: Cluster,
    pub directory: PathBuf,
    pub configuration: String,
}

impl Mounted {
    pub async fn maintain(&self, serving: &Serving) {
        let mut last_complaint = String::new();
        loop {
            let complaint = self.reload(serving).await.err().map(|error| error.to_string()).unwrap_or_default();
            if !complaint.is_empty() && complaint != last_complaint {
                tracing::warn!(directory = %self.directory.display(), error = complaint, "not using the mounted certificate");
            }
            last_complaint = complaint;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn reload(&self, serving: &Serving) -> Result<(), Error> {
        let now = Timestamp::now();
        let pair = Pair::read(&self.read("tls.crt")?, &self.read("tls.key")?)?;
        let authorities = self.read("ca.crt")?;
        pair.verify(&authorities, &[], now)?;
        let trust::Injected { changed, bundle } =
            trust::inject(&self.cluster, &self.configuration, |present| with_overlap(&authorities, present, now))
                .await?;
        serving.publish(bundle.as_ref().unwrap_or(&authorities));
        // The API server gets one round to learn of a new CA.
        if !changed || !serving.is_ready() {
            serving.install(pair, &self.cluster.metrics);
        }
        Ok(())
    }

    fn read(&self, name: &str) -> Result<String, Error> {
        let mut text = String::new();
        let read = std::fs::File::open(self.directory.join(name))
            .and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text));
        read.map(|_| text).map_err(|error| Error::Unusable(format!("{name}: {error}")))
    }
}

/// Replicas see a new file at different times, so the CA before it stays trusted too.
fn with_overlap(authorities: &str, present: &str, now: Timestamp) -> String {
    let (own, trusted) = (unexpired(authorities, now), unexpired(present, now));
    if own.iter().all(|authority| trusted.contains(authority)) {
        return present.to_owned();
    }
    let earlier = trusted.iter().filter(|authority| !own.contains(authority)).take(own.len());
    own.iter().chain(earlier).map(String::as_str).collect()
}
