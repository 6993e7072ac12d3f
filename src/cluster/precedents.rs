//! Reads what has become of a namespace's revisions.

use kube::api::ListParams;

use super::{Cluster, Result};
use crate::{
    model::{kind::Kind, precedent::Precedent},
    view::precedents::{self, Trace},
};

impl Cluster {
    pub(crate) async fn precedents(&self, namespace: &str) -> Result<Vec<Precedent>> {
        self.gather(Kind::Revision, namespace, ListParams::default(), Trace::read).await.map(precedents::of)
    }
}
