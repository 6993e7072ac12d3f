//! How a StatefulSet numbers its pods. A pod's *place* is its ordinal, counted from the first, as a partition counts.

use serde_json::Value;

use crate::model::{hold::Hold, json::Json};

/// Empty for other kinds.
#[derive(Clone, Debug)]
pub(crate) struct Ordinals {
    first: u32,
    /// Its controller starts a pod only while all those before it are available.
    pub is_ordered: bool,
    /// The user's own partition.
    pub floor: u32,
    /// The Service that gives its pods their names in DNS.
    pub governing_service: Option<String>,
    /// As it is stored, since a write replaces all of it.
    pub status: Option<Value>,
}

impl Ordinals {
    pub fn read(workload: &Value, hold: Option<&Hold>) -> Self {
        let spec = &workload["spec"];
        Self {
            first: spec["ordinals"]["start"].count(),
            is_ordered: spec["podManagementPolicy"] == "OrderedReady",
            floor: hold.map_or(partition(workload), |hold| hold.owner_partition).unwrap_or(0),
            governing_service: spec["serviceName"].as_str().map(str::to_owned),
            status: spec["podManagementPolicy"].is_string().then(|| workload["status"].clone()),
        }
    }

    pub fn place_of(&self, pod: &str) -> Option<u32> {
        pod.rsplit('-').next()?.parse::<u32>().ok()?.checked_sub(self.first)
    }

    /// The ControllerRevision from which the pods below the partition are made. It is empty until the controller has looked.
    pub fn current_revision(&self) -> Option<&str> {
        Some(self.status.as_ref()?["currentRevision"].text())
    }
}

pub(crate) fn partition(workload: &Value) -> Option<u32> {
    workload.pointer("/spec/updateStrategy/rollingUpdate/partition").filter(|it| it.is_number()).map(Json::count)
}
