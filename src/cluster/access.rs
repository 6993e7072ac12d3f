//! Asks the API server who a caller is, and what they may do.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Result};
use crate::model::{decision::User, json::Json, kind::Kind};

impl Cluster {
    /// The name that the API server knows this client by.
    pub async fn own_username(&self) -> Result<String> {
        let status = self.review("authentication", "SelfSubjectReview", json!({})).await?;
        Ok(status["userInfo"]["username"].text().to_owned())
    }

    pub async fn authenticate(&self, token: &str) -> Result<Option<User>> {
        let status = self.review("authentication", "TokenReview", json!({"spec": {"token": token}})).await?;
        Ok(User::deserialize(&status["user"]).ok().filter(|_| status["authenticated"] == true))
    }

    /// Whether `user` has `verb` on a namespace's revisions, or on the named one.
    pub async fn may(&self, user: &User, verb: &str, namespace: &str, revision: Option<&str>) -> Result<bool> {
        let resource = json!({"group": "rollgate.dev", "resource": Kind::Revision.plural(), "verb": verb, "namespace": namespace, "name": revision});
        let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": resource});
        Ok(self.review("authorization", "SubjectAccessReview", json!({"spec": spec})).await?["allowed"] == true)
    }

    async fn review(&self, group: &str, kind: &str, mut review: Value) -> Result<Value> {
        review.put(&["apiVersion"], format!("{group}.k8s.io/v1"));
        review.put(&["kind"], kind);
        let path = format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase());
        Ok(self.call(Method::POST, path, "application/json", Some(&review)).await?["status"].clone())
    }
}
