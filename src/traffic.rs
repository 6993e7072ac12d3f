//! What carries requests: Services, their endpoints, and one file for each kind of route.

pub mod endpoints;
pub mod http_route;
pub mod service;
