//! The dashboard. `pages` serves whoever a guard has let in: `local` on a person's own machine, or `hosted`.

pub(crate) mod hosted;
mod local;
mod pages;
mod visitor;

pub use self::local::{Dashboard, router};
