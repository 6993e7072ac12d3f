//! What Rollgate stores: the custom resources, and the marks it puts on other objects.
//!
//! Each part imports only from those before it: `values`; `plan`; `marks`; `revision`; `crds` and `validate`.

pub mod crds;
pub mod marks;
pub mod plan;
pub mod revision;
pub mod validate;
mod values;

// The short paths, for code outside this module.
pub(crate) use self::{
    marks::{bridge, exclusion},
    plan::{config_scope, share, unknown_fields},
    revision::{approvals, kept_log, lineage, reason},
    validate::doubts,
    values::{links, newer, outreach, surface, workload_kind},
};
pub use self::{
    marks::{hold, meta, split},
    plan::{
        after, alert, analysis, blocker, compare, custom_router, declared_freeze, hook, logs, promql, routing,
        schedule, source, step, template,
    },
    revision::{callback, decision, precedent, status},
    values::{amount, handle, hash, json, kind, names, selector, span},
};
#[doc(hidden)]
pub use crate::server::flagger::hey;

// The names that most of the engine uses.
pub(crate) use self::{
    amount::Amount,
    decision::Action,
    handle::Handle,
    hash::text_hash,
    hold::Hold,
    hook::{Hook, HookType},
    json::{Json, one_line, to_text},
    kind::Kind,
    plan::Plan,
    reason::{Cause, Note, Reason},
    revision::Revision,
    selector::Selector,
    span::Span,
    split::Split,
    status::{Outcome, Phase, RevisionStatus},
};
