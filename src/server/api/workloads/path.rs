//! The workload that a request's path names.

use std::collections::BTreeMap;

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};

use crate::{
    model::{handle::Handle, kind::Kind, names::is_object_name},
    server::base::problem::Problem,
};

pub(in crate::server::api) struct Named {
    pub namespace: String,
    pub handle: Handle,
    /// Empty if the path has none.
    pub action: String,
}

impl Named {
    pub fn absence(&self) -> String {
        format!("there is no {} in namespace {}", self.handle.spelled(), self.namespace)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    /// Each kind's route puts that kind into the extensions.
    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::<BTreeMap<String, String>>::from_request_parts(parts, state).await;
        let mut path = path.map(|Path(path)| path).unwrap_or_default();
        let [namespace, name, action] = ["namespace", "name", "action"].map(|key| path.remove(key).unwrap_or_default());
        match parts.extensions.get::<Kind>().filter(|_| is_object_name(&namespace) && is_object_name(&name)) {
            Some(kind) => Ok(Self { namespace, handle: Handle::new(*kind, &name), action }),
            None => Err(Problem::new(404, "no namespace or workload can have such a name")),
        }
    }
}
