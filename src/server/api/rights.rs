//! The rights that take more than one verb on revisions.

use super::state::Api;
use crate::{
    model::{
        decision::{Action, Refusal, User},
        handle::Handle,
        json::one_line,
    },
    server::base::problem::Problem,
};

impl Api {
    /// Any of the action's verbs will do.
    pub(super) async fn require_action(
        &self,
        user: &User,
        action: Action,
        namespace: &str,
        revision: Option<&str>,
    ) -> Result<(), Problem> {
        for verb in action.verbs() {
            match self.require(user, verb, namespace, revision, &action.to_string()).await {
                Err(Problem { code: 403, .. }) => {}
                answer => return answer,
            }
        }
        Err(Refusal::may_not_decide(user, action, namespace).into())
    }

    /// A workload's state tells of the workload itself, and of any of its revisions.
    pub(super) async fn require_reading(&self, user: &User, namespace: &str, workload: &Handle) -> Result<(), Problem> {
        let deed = "reading a workload's state";
        self.require(user, "get", namespace, None, deed).await?;
        if self.cluster.may_on(user, "get", workload.kind, namespace, Some(&workload.name)).await? {
            return Ok(());
        }
        let (who, plural) = (one_line(&user.username, 200), workload.kind.plural());
        let lack =
            format!("{deed} needs the verb get on {plural} in namespace {namespace}, and {who} does not have it");
        Err(Problem::new(403, format!("{lack}; ask for the ClusterRole rollgate-viewer")))
    }
}
