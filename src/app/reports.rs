//! The flags for what Rollgate tells the world outside the cluster.

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Reports {
    /// This cluster's name, for alerts and records
    #[arg(long, env = "ROLLGATE_CLUSTER_NAME")]
    pub cluster_name: Option<String>,
}
