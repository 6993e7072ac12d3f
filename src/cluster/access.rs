//! Asks the API server who a caller is, and what they may do.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Place, Result};
use crate::model::{
    decision::{Decision, User},
    json::Json,
    kind::Kind,
};

fn attributes(verb: &str, kind: Kind, namespace: &str, name: Option<&str>) -> Value {
    let group = kind.api_version().split_once('/').map_or("", |(group, _)| group);
    json!({"group": group, "resource": kind.plural(), "verb": verb, "namespace": namespace, "name": name})
}

impl Cluster {
    /// Who the API server knows this client as.
    pub async fn own_user(&self) -> Result<User> {
        let status = self.review("authentication", "SelfSubjectReview", json!({})).await?;
        Ok(User::deserialize(&status["userInfo"]).unwrap_or_default())
    }

    pub async fn own_username(&self) -> Result<String> {
        Ok(self.own_user().await?.username)
    }

    /// The namespace of the kubeconfig's context.
    pub(crate) fn own_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub async fn authenticate(&self, token: &str) -> Result<Option<User>> {
        let status = self.review("authentication", "TokenReview", json!({"spec": {"token": token}})).await?;
        Ok(User::deserialize(&status["user"]).ok().filter(|_| status["authenticated"] == true))
    }

    /// Whether `user` has `verb` on a namespace's revisions, or on the named one.
    pub async fn may(&self, user: &User, verb: &str, namespace: &str, revision: Option<&str>) -> Result<bool> {
        self.may_on(user, verb, Kind::Revision, namespace, revision).await
    }

    pub async fn may_on(
        &self,
        user: &User,
        verb: &str,
        kind: Kind,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<bool> {
        let resource = attributes(verb, kind, namespace, name);
        let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": resource});
        Ok(self.review("authorization", "SubjectAccessReview", json!({"spec": spec})).await?["allowed"] == true)
    }

    /// Whether this client has `verb` on a namespace's revisions.
    pub async fn may_i(&self, verb: &str, namespace: &str) -> Result<bool> {
        self.may_i_on(verb, Kind::Revision, namespace, None).await
    }

    pub(crate) async fn may_i_on(&self, verb: &str, kind: Kind, namespace: &str, name: Option<&str>) -> Result<bool> {
        let spec = json!({"resourceAttributes": attributes(verb, kind, namespace, name)});
        Ok(self.review("authorization", "SelfSubjectAccessReview", json!({"spec": spec})).await?["allowed"] == true)
    }

    /// Appends a wish to the revision that has this uid, as this client. Admission checks and signs it.
    pub async fn decide(&self, place: Place<'_>, uid: &str, wish: &Decision) -> Result<Value> {
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/spec/decisions/-", "value": wish},
        ]);
        self.json_patch(place, &operations).await
    }

    async fn review(&self, group: &str, kind: &str, mut review: Value) -> Result<Value> {
        review.put(&["apiVersion"], format!("{group}.k8s.io/v1"));
        review.put(&["kind"], kind);
        let path = format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase());
        Ok(self.call(Method::POST, path, "application/json", Some(&review)).await?["status"].clone())
    }
}
