//! A *symbol* is a string that a collection stores once, and that its rows refer to by number.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::checksum::{seal, unseal};
use crate::error::{Damage, Result};
use crate::store::{Store, Table};

/// Short text lies within this type, so reading a cached symbol misses the processor's cache once.
pub type Text = compact_str::CompactString;

const MAX_CACHED: usize = 1 << 18;

/// Caches symbols across transactions, which is safe because a committed symbol never changes.
pub struct Symbols {
    prefix: [u8; 4],
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// A symbol's place here is its number, modulo `MAX_CACHED`.
    texts: Vec<Option<(u32, Text)>>,
    numbers: HashMap<Text, u32>,
}

impl Symbols {
    pub fn new(prefix: [u8; 4]) -> Self {
        Self { prefix, cache: Mutex::default() }
    }

    pub fn text(&self, store: &impl Store, number: u32) -> Result<Text> {
        if let Some(Some((own, text))) = self.cache().texts.get(number as usize % MAX_CACHED)
            && *own == number
        {
            return Ok(text.clone());
        }
        Ok(self.remember_text(number, &self.stored_text(store, number)?))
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
        Ok(look_up()?.inspect(|&number| self.remember_number(text, number)))
    }

    pub fn add(&self, store: &mut impl Store, number: u32, text: &str) -> Result<()> {
        let key = self.key(number);
        store.put(Table::Symbols, &key, &seal(&key, text.as_bytes()))?;
        self.remember_text(number, text);
        self.remember_number(text, number);
        Ok(())
    }

    fn remember_text(&self, number: u32, text: &str) -> Text {
        let (texts, place) = (&mut self.cache().texts, number as usize % MAX_CACHED);
        texts.resize(texts.len().max(place + 1), None);
        texts[place].insert((number, text.into())).1.clone()
    }

    fn remember_number(&self, text: &str, number: u32) {
        let numbers = &mut self.cache().numbers;
        if numbers.len() >= MAX_CACHED / 2 {
            numbers.clear();
        }
        numbers.insert(text.into(), number);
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
