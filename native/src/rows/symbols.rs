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
        let stored = store.get(Table::Symbols, &self.key(&number.to_be_bytes()))?;
        let text = stored.as_deref().and_then(unseal).and_then(|text| str::from_utf8(text).ok());
        Ok(self.remember(number, text.ok_or(Damage::Symbol(number))?))
    }

    pub fn number(&self, store: &impl Store, text: &str) -> Result<Option<u32>> {
        if let Some(&number) = self.cache().numbers.get(text) {
            return Ok(Some(number));
        }
        let Some(stored) = store.get(Table::SymbolNumbers, &self.key(text.as_bytes()))? else {
            return Ok(None);
        };
        let number = stored.first_chunk().map_or(0, |&bytes| u32::from_be_bytes(bytes));
        if unseal(&stored) != Some(&number.to_be_bytes()) {
            return Err(Damage::Symbol(number).into());
        }
        self.remember(number, text);
        Ok(Some(number))
    }

    pub(super) fn add(&self, store: &mut impl Store, number: u32, text: &str) -> Result<()> {
        let (number_bytes, text_bytes) = (&number.to_be_bytes(), text.as_bytes());
        store.put(Table::Symbols, &self.key(number_bytes), &seal(&[], text_bytes))?;
        store.put(Table::SymbolNumbers, &self.key(text_bytes), &seal(&[], number_bytes))?;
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

    fn key(&self, rest: &[u8]) -> Vec<u8> {
        [&self.prefix, rest].concat()
    }

    /// Locks the cache. The lock must not be held across a call of the store, because such a call
    /// may let another thread run.
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
