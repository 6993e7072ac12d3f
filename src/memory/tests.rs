use serde_json::json;

use super::*;
use crate::model::{json::Json, selector::Selector};

/// A kind's history. The entry at index `n` has the version `n + 1`.
#[derive(Default)]
struct History(Vec<(Value, bool)>);

impl History {
    fn now(&self) -> u64 {
        self.0.len() as u64
    }

    fn change(&mut self, rng: &mut fastrand::Rng, exists: bool) -> Value {
        let (name, app) = (rng.choice(["a", "b", "c"]), rng.choice(["web", "other"]));
        let metadata = json!({"name": name, "labels": {"app": app}, "resourceVersion": (self.now() + 1).to_string()});
        self.0.push((json!({"metadata": metadata}), exists));
        self.0[self.0.len() - 1].0.clone()
    }

    fn state_of(&self, name: &str, at: u64, query: &Query) -> Option<Value> {
        let (object, exists) = self.0[..at as usize].iter().rfind(|(it, _)| it["metadata"]["name"] == name)?;
        (*exists && query.matches(object)).then(|| object.clone())
    }

    fn list(&self, query: &Query, at: u64) -> Vec<Value> {
        ["a", "b", "c"].iter().filter_map(|name| self.state_of(name, at, query)).collect()
    }
}

#[test]
fn an_answer_is_never_older_than_what_was_read_written_or_heard() {
    let queries = [Query::labelled(Kind::Pod, Selector::label("app", "web")), Query::named(Kind::Pod, "a")];
    let mut recalled = 0;
    for seed in 0..2000 {
        let (mut rng, mut history, mut memory) =
            (fastrand::Rng::with_seed(seed), History::default(), Memory::default());
        // A reply arrives some time after the API server has made it.
        let (mut heard, mut list, mut write) = (0, None::<(usize, u64)>, None::<Value>);
        let (mut read_at, mut written) = ([0; 2], BTreeMap::<String, u64>::new());
        for _ in 0..60 {
            match rng.u8(..7) {
                0 => drop(history.change(&mut rng.fork(), rng.bool())),
                1 if list.is_none() => match write.take() {
                    None => write = Some(history.change(&mut rng, true)),
                    Some(object) => {
                        memory.learn(Kind::Pod, &object);
                        written.insert(object["metadata"]["name"].text().into(), version(&object));
                    }
                },
                2 if write.is_none() => match list.take() {
                    None => {
                        let index = rng.usize(..2);
                        memory.expect(&queries[index]);
                        list = Some((index, history.now()));
                    }
                    Some((index, at)) => {
                        let (query, listed) = (&queries[index], history.list(&queries[index], at));
                        let is_outdated = memory.remember(query, listed.iter(), at);
                        assert_eq!(is_outdated, memory.recall(query) != Some(listed), "seed {seed}");
                        read_at[index] = at;
                    }
                },
                3 | 4 if heard < history.now() => {
                    let (object, exists) = &history.0[heard as usize];
                    memory.hear(Kind::Pod, object, *exists);
                    heard += 1;
                }
                _ => {}
            }
            for (query, read_at) in queries.iter().zip(read_at) {
                let Some(answer) = memory.recall(query) else { continue };
                recalled += 1;
                for name in ["a", "b", "c"] {
                    let found = answer.iter().find(|it| it["metadata"]["name"] == name).cloned();
                    let oldest = heard.max(read_at).max(written.get(name).copied().unwrap_or(0));
                    assert!(
                        (oldest..=history.now()).any(|at| history.state_of(name, at, query) == found),
                        "seed {seed}"
                    );
                }
            }
        }
    }
    assert!(recalled > 100_000);
}

#[test]
fn only_a_change_of_a_used_answer_is_news() {
    let pod = |app: &str, version: u32| json!({"metadata": {"name": "a", "labels": {"app": app}, "resourceVersion": version.to_string()}});
    let (query, mut memory) = (Query::labelled(Kind::Pod, Selector::label("app", "web")), Memory::default());
    memory.expect(&query);
    memory.remember(&query, [].iter(), 1);
    assert_eq!(memory.hear(Kind::Pod, &pod("other", 2), true), None);
    assert_eq!(memory.hear(Kind::Pod, &pod("web", 3), true), Some(News::Changed(Value::Null)));
    memory.learn(Kind::Pod, &pod("web", 5));
    assert_eq!([4, 5].map(|version| memory.hear(Kind::Pod, &pod("web", version), true)), [None, None]);
    assert_eq!(memory.hear(Kind::Pod, &pod("web", 6), false), Some(News::Left(pod("web", 5))));
    (0..2).for_each(|_| memory.begin_pass());
    assert_eq!(memory.hear(Kind::Pod, &pod("web", 7), true), None);
    assert_eq!(memory.recall(&query), Some(vec![pod("web", 7)]));
}

#[test]
fn nothing_is_recalled_that_a_standing_watch_has_shown_to_lag() {
    let pod = |version: u32| json!({"metadata": {"name": "a", "resourceVersion": version.to_string()}});
    let (query, mut memory) = (Query::all(Kind::Pod), Memory::default());
    memory.expect(&query);
    memory.remember(&query, [pod(1)].iter(), 2);
    memory.note_marks(Kind::Pod, 3);
    assert_eq!([memory.recall(&query), memory.recall(&Query::named(Kind::Pod, "a"))], [None, None]);
    memory.hear(Kind::Pod, &pod(3), true);
    assert_eq!(memory.recall(&query), Some(vec![pod(3)]));
}
