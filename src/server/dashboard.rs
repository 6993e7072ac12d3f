//! The dashboard. `pages` serves whoever a guard has let in: `local` on a person's own machine.

mod local;
mod pages;
mod visitor;

pub use self::local::{Dashboard, router};
