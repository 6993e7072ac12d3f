//! Bounds the waits that are open. Each has a connection, and two watches on the API server.

use std::sync::{Mutex, PoisonError};

use crate::server::base::problem::Problem;

const MOST: usize = 128;
/// So that one pipeline cannot shut out the others.
const MOST_OF_ONE_USER: usize = 64;

/// The user of each open wait.
pub(super) struct Places(Mutex<Vec<String>>);

pub(super) struct Taken<'a> {
    places: &'a Places,
    user: &'a str,
}

impl Places {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn take<'a>(&'a self, user: &'a str) -> Result<Taken<'a>, Problem> {
        let mut users = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if users.iter().filter(|it| *it == user).count() >= MOST_OF_ONE_USER {
            return Err(Problem::new(
                429,
                format!("you have {MOST_OF_ONE_USER} waits open, the limit; try again later"),
            ));
        }
        if users.len() >= MOST {
            return Err(Problem::new(429, "too many waits are open; try again later, or use `rollgate wait`"));
        }
        users.push(user.to_owned());
        Ok(Taken { places: self, user })
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        let mut users = self.places.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = users.iter().position(|it| it == self.user) {
            users.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_and_a_replica_each_have_a_limit() {
        let places = Places::new();
        let fill = |user| (0..MOST).map_while(|_| places.take(user).ok()).collect::<Vec<_>>();
        let (first, second) = (fill("a"), fill("b"));
        assert_eq!((first.len(), second.len(), fill("c").len()), (MOST_OF_ONE_USER, MOST - MOST_OF_ONE_USER, 0));
        drop(first);
        assert_eq!((fill("b").len(), fill("c").len()), (0, MOST_OF_ONE_USER));
    }
}
