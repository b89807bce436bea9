//! A translator for each edition of the protocol, shared by all workers.

use std::sync::{Arc, Mutex};

use super::Translator;
use super::conversation::lock;
use crate::sessions::Engine;

pub(crate) struct Translators {
    make: Box<dyn Fn(Engine) -> Translator + Send + Sync>,
    made: Mutex<Vec<Translator>>,
}

impl Translators {
    /// Those of stored sessions are made at once, since a timer can abort such a session.
    pub fn new(
        engine: &Engine,
        make: impl Fn(Engine) -> Translator + Send + Sync + 'static,
    ) -> Arc<Translators> {
        Arc::new(Translators {
            made: Mutex::new(engine.editions().into_iter().map(&make).collect()),
            make: Box::new(make),
        })
    }

    /// Call this on a Tokio runtime.
    pub fn of(&self, engine: &Engine) -> Translator {
        let id = |engine: &Engine| engine.edition().id;
        let mut made = lock(&self.made);
        if made.len() > 1 {
            let live: Vec<_> = engine.editions().iter().map(id).collect();
            made.retain(|it| live.contains(&id(&it.0.engine)) || Arc::strong_count(&it.0) > 1);
        }
        let known = made.iter().find(|it| id(&it.0.engine) == id(engine));
        known.cloned().unwrap_or_else(|| {
            let translator = (self.make)(engine.clone());
            made.push(translator.clone());
            translator
        })
    }
}
