//! The credentials of a check, a hook or an alert. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// A Secret with the label rollgate.dev/readable=true, beside the plan; for a cluster plan, in Rollgate's namespace. Its keys are token, or username and password; header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that start with oauth2_ or aws_, or google_service_account.
    pub name: String,
}
