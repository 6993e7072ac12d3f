//! What Rollgate stores: the custom resources, and the marks it puts on other objects.

pub mod alert;
pub mod amount;
pub mod analysis;
pub mod callback;
pub mod compare;
pub mod crds;
pub mod decision;
pub mod handle;
pub mod hash;
pub mod hey;
pub mod hold;
pub mod hook;
pub mod json;
pub mod kind;
pub mod marks;
pub mod meta;
pub mod names;
pub mod plan;
pub mod promql;
pub mod revision;
pub mod selector;
pub mod source;
pub mod span;
pub mod status;
pub mod template;
pub mod validate;
