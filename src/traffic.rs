//! What carries requests: Services, their endpoints, and one file for each kind of route.

pub mod classes;
mod conditions;
mod custom;
mod destination_rule;
pub mod endpoints;
mod gateway_api;
pub(crate) mod grant;
mod ingress;
pub mod neighbours;
mod parents;
mod paths;
pub(crate) mod policies;
mod reach;
pub mod rewrite;
pub mod route;
pub mod router;
pub mod service;
mod traefik_service;
mod virtual_service;

#[cfg(test)]
mod tests;
