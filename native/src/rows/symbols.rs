//! A *symbol* is a string that a collection stores once, and that its rows refer to by number.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::checksum::{seal, unseal};
use crate::error::{Damage, Result};
use crate::store::{Store, Table};

const MAX_CACHED: usize = 100_000;

/// Caches symbols across transactions, which is safe because a committed symbol never changes.
pub struct Symbols {
    prefix: [u8; 4],
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    texts: HashMap<u32, Arc<str>>,
    numbers: HashMap<Arc<str>, u32>,
}

impl Symbols {
    pub fn new(prefix: [u8; 4]) -> Self {
        Self { prefix, cache: Mutex::default() }
    }

    pub fn text(&self, store: &impl Store, number: u32) -> Result<Arc<str>> {
        if let Some(text) = self.cache().texts.get(&number) {
            return Ok(text.clone());
        }
        Ok(self.remember(number, &self.stored_text(store, number)?))
    }

    /// Reads a symbol from the store, even if it is cached.
    pub fn stored_text(&self, store: &impl Store, number: u32) -> Result<String> {
        let key = self.key(number);
        let stored = store.get(Table::Symbols, &key)?;
        let text = stored.as_deref().and_then(|stored| str::from_utf8(unseal(&key, stored)?).ok());
        Ok(text.ok_or(Damage::Symbol(number))?.into())
    }

    /// Returns a symbol's number. `look_up` reads it from the store, if it is not cached.
    pub fn number(
        &self,
        text: &str,
        look_up: impl FnOnce() -> Result<Option<u32>>,
    ) -> Result<Option<u32>> {
        if let Some(&number) = self.cache().numbers.get(text) {
            return Ok(Some(number));
        }
        Ok(look_up()?.inspect(|&number| drop(self.remember(number, text))))
    }

    pub fn add(&self, store: &mut impl Store, number: u32, text: &str) -> Result<()> {
        let key = self.key(number);
        store.put(Table::Symbols, &key, &seal(&key, text.as_bytes()))?;
        self.remember(number, text);
        Ok(())
    }

    fn remember(&self, number: u32, text: &str) -> Arc<str> {
        let (mut cache, text) = (self.cache(), Arc::<str>::from(text));
        if cache.texts.len() >= MAX_CACHED {
            *cache = Cache::default();
        }
        cache.texts.insert(number, text.clone());
        cache.numbers.insert(text.clone(), number);
        text
    }

    fn key(&self, number: u32) -> Vec<u8> {
        [self.prefix, number.to_be_bytes()].concat()
    }

    /// Locks the cache. The lock must not be held across a call of the store, because such a call
    /// may let another thread run.
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
