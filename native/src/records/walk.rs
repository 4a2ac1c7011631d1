//! A *walk* runs an index scan: it reads ranges of an index or of the keys, and tests each record.

use std::borrow::Cow;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;

use super::{Index, Records, document_key, document_number, naming, number_in};
use crate::document::paths::KeyPattern;
use crate::document::{Node, key};
use crate::error::{Damage, Result};
use crate::filter::Search;
use crate::meter::Meter;
use crate::store::Store;
use crate::tree::{Cursor, END, Place, Tree};

pub type Range = (Vec<u8>, Vec<u8>);

const FETCH_UNITS: usize = 2000;
/// This is roughly how many bytes a block of documents takes.
const BLOCK_BYTES: u64 = 4000;
const LARGE_BYTES: usize = 1024;

/// `IndexScan` in `storage/read/planning/plans.py` explains these fields.
#[derive(Default)]
pub struct Plan {
    /// With no index, the walk reads the keys.
    pub index: Option<u8>,
    /// Each stream is the length of a prefix, and ranges whose entries are in order after it.
    pub streams: Vec<(usize, Vec<Range>)>,
    pub reverse: bool,
    pub residual: Option<Search>,
    pub covers_residual: bool,
    pub covers_fields: bool,
    /// If a record may have several entries in the scan, these are the ranges of the whole scan.
    pub repeats: Option<Vec<Range>>,
    pub counts_keys: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Examined {
    pub keys: u64,
    pub documents: u64,
}

/// A match holds only what was read to find it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// The key of the `_id` may be empty if `stored` is not.
    pub key: Vec<u8>,
    pub number: Option<u64>,
    pub stored: Vec<u8>,
    /// These are the index entry through which the record was found, and its hints.
    pub entry: Vec<u8>,
    pub hints: Vec<u8>,
    /// This is the index, if its entry has all the fields that the query reads.
    pub covering: Option<u8>,
}

impl Match {
    pub fn stored(
        &mut self,
        records: &Records,
        store: &impl Store,
        examined: &mut Examined,
    ) -> Result<&[u8]> {
        if self.stored.is_empty() {
            examined.documents += 1;
            let number =
                self.number.map_or_else(|| records.number(store, &self.key), |it| Ok(Some(it)))?;
            let number = number.ok_or_else(|| Damage::Record(self.key.clone()))?;
            self.stored = records.fetch(store, &self.key, number)?;
        }
        Ok(&self.stored)
    }

    pub fn covered(&self, records: &Records) -> Option<Vec<u8>> {
        let (index, _) = records.index(self.covering.filter(|_| self.stored.is_empty())?).ok()?;
        index.covered(&self.entry, &self.hints)
    }

    /// Returns a body that has at least the fields that the query reads.
    pub fn body(
        &mut self,
        records: &Records,
        store: &impl Store,
        examined: &mut Examined,
    ) -> Result<Cow<'_, [u8]>> {
        match self.covered(records) {
            Some(body) => Ok(body.into()),
            None => records.body(store, self.stored(records, store, examined)?),
        }
    }
}

/// Returns the place of a document in a sort: its sort key, and then the key of its `_id` in the
/// direction of the last field. The second result is the key of the `_id`.
pub fn position_of(
    sort: &KeyPattern,
    body: &[u8],
    meter: &mut Meter,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let document = Node::of_body(body)?;
    let mut position = sort.least(document, meter).map_err(|error| error.about(None, body))?;
    let (start, id) = (position.len(), key::of(document.field(b"_id").ok_or(Damage::Bytes)?)?);
    position.extend_from_slice(&id);
    if sort.fields.last().is_some_and(|(_, descends)| *descends) {
        key::invert(&mut position[start..]);
    }
    Ok((position, id))
}

struct Stream {
    prefix: usize,
    ranges: VecDeque<Range>,
    cursor: Option<Cursor>,
    is_spent: bool,
}

pub struct Walk {
    plan: Plan,
    streams: Vec<Stream>,
    /// This is the document that was read last, and how many blocks of documents have been read.
    place: Option<Place>,
    blocks_read: u64,
    /// If the ids are scattered over the documents, each test reads another block. Once that has cost
    /// as much as one pass over all documents, that pass is made. This then has the matches' numbers.
    sieve: Option<Vec<u64>>,
    /// For each large record with several entries, by number, this has the entry at which it is given.
    /// That saves reading the record again at each of the others.
    given_at: HashMap<u64, Option<Vec<u8>>>,
}

impl Walk {
    pub fn new(mut plan: Plan) -> Self {
        let stream = |(prefix, mut ranges): (usize, Vec<Range>)| {
            if plan.reverse {
                ranges.reverse();
            }
            Stream { prefix, ranges: ranges.into(), cursor: None, is_spent: true }
        };
        let streams = std::mem::take(&mut plan.streams).into_iter().map(stream).collect();
        Self {
            plan,
            streams,
            place: None,
            blocks_read: 0,
            sieve: None,
            given_at: HashMap::default(),
        }
    }

    pub fn next(
        &mut self,
        records: &Records,
        store: &impl Store,
        examined: &mut Examined,
        meter: &mut Meter,
    ) -> Result<Option<Match>> {
        let tree = records.tree(store, self.plan.index)?;
        let index = self.plan.index.map(|number| records.index(number)).transpose()?;
        while let Some(stream) = self.advance(tree, store, meter)? {
            examined.keys += u64::from(self.plan.counts_keys);
            let found = match index {
                Some((index, _)) => {
                    self.through_index(records, store, index, stream, examined, meter)?
                }
                None => self.through_keys(records, store, stream, examined, meter)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn count(
        &mut self,
        records: &Records,
        store: &impl Store,
        examined: &mut Examined,
        meter: &mut Meter,
    ) -> Result<u64> {
        let mut count = 0;
        self.for_each(records, store, examined, meter, &mut |_, _, _| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// Returns the first `size` matches of a sort that come after a position, each with its position.
    /// Only records of up to `held_bytes` are kept in memory.
    pub fn top(
        &mut self,
        (records, store): (&Records, &impl Store),
        (sort, after, size): (&KeyPattern, Option<&[u8]>, usize),
        held_bytes: usize,
        examined: &mut Examined,
        meter: &mut Meter,
    ) -> Result<Vec<(Vec<u8>, Match)>> {
        let mut leading = BinaryHeap::<(Vec<u8>, Match)>::new();
        self.for_each(records, store, examined, meter, &mut |found, examined, meter| {
            let mut found = found();
            let (position, id) = match sort.fields.is_empty() && !found.key.is_empty() {
                true => (found.key.clone(), found.key.clone()),
                false => position_of(sort, &found.body(records, store, examined)?, meter)?,
            };
            let is_leading =
                leading.len() < size || leading.peek().is_some_and(|last| position < last.0);
            if is_leading && after.is_none_or(|after| *position > *after) {
                found.key = id;
                if found.stored.len() > held_bytes {
                    found.stored = vec![];
                }
                leading.push((position, found));
                if leading.len() > size {
                    leading.pop();
                }
            }
            Ok(())
        })?;
        Ok(leading.into_sorted_vec())
    }

    /// Visits the matches in any order. A match is made only if the visitor asks for it.
    fn for_each(
        &mut self,
        records: &Records,
        store: &impl Store,
        examined: &mut Examined,
        meter: &mut Meter,
        visit: &mut Visitor,
    ) -> Result<()> {
        if let Some(documents) = records.documents(store)?.filter(|_| self.reads_everything()) {
            let residual = self.plan.residual.as_ref();
            return scan(
                records,
                documents,
                store,
                residual,
                examined,
                meter,
                &mut |number, stored, examined, meter| {
                    let mut found = || Match {
                        number: Some(number),
                        stored: stored.to_vec(),
                        ..Match::default()
                    };
                    visit(&mut found, examined, meter)
                },
            );
        }
        while let Some(mut found) = self.next(records, store, examined, meter)? {
            visit(&mut || std::mem::take(&mut found), examined, meter)?;
        }
        Ok(())
    }

    fn reads_everything(&self) -> bool {
        let [Stream { ranges, cursor: None, .. }] = &self.streams[..] else { return false };
        self.plan.index.is_none() && !self.plan.counts_keys && *ranges == [(vec![], END.to_vec())]
    }

    /// Moves to the next entry, and returns the place of the stream that has it.
    #[inline]
    fn advance(
        &mut self,
        tree: &Tree,
        store: &impl Store,
        meter: &mut Meter,
    ) -> Result<Option<usize>> {
        let reverse = self.plan.reverse;
        for stream in self.streams.iter_mut().filter(|stream| stream.is_spent) {
            stream.is_spent = false;
            while !stream.cursor.as_mut().map_or(Ok(false), |it| it.advance(tree, store, meter))? {
                stream.cursor = None;
                let Some((low, high)) = stream.ranges.pop_front() else { break };
                meter.spend(FETCH_UNITS)?;
                stream.cursor = Some(Cursor::new(tree, store, &low, &high, reverse)?);
            }
        }
        let heads = self.streams.iter().enumerate().filter_map(|(place, stream)| {
            Some((stream.cursor.as_ref()?.key().get(stream.prefix..).unwrap_or_default(), place))
        });
        let chosen = heads
            .min_by(|one, other| if reverse { other.0.cmp(one.0) } else { one.0.cmp(other.0) });
        let chosen = chosen.map(|(_, place)| place);
        chosen.into_iter().for_each(|place| self.streams[place].is_spent = true);
        Ok(chosen)
    }

    fn through_keys(
        &mut self,
        records: &Records,
        store: &impl Store,
        stream: usize,
        examined: &mut Examined,
        meter: &mut Meter,
    ) -> Result<Option<Match>> {
        let cursor = self.streams[stream].cursor.as_ref().ok_or(Damage::Bytes)?;
        let (key, residual) = (cursor.key(), self.plan.residual.as_ref());
        let number = number_in(key, cursor.value()?)?;
        let found = |stored| {
            Some(Match { key: key.to_vec(), number: Some(number), stored, ..Match::default() })
        };
        let Some(search) = residual else { return Ok(found(vec![])) };
        examined.documents += 1;
        if self.sieve.as_ref().is_some_and(|sieve| sieve.binary_search(&number).is_err()) {
            return Ok(None);
        }
        let (documents, wanted) = (records.documents(store)?, document_key(number));
        if let Some(place) = self.place.as_mut().filter(|place| place.is_entry()) {
            place.step()?;
        }
        if self.place.as_ref().is_none_or(|place| !place.is_at(&wanted)) {
            let block = documents
                .map(|tree| naming(key, tree.sole_block(store, &wanted)))
                .transpose()?
                .flatten();
            let is_same =
                |place: &Place| block.as_ref().is_some_and(|it| it.low() == place.block().low());
            self.blocks_read += u64::from(!self.place.as_ref().is_some_and(is_same));
            self.place = block.map(|block| Place::seek(block, &wanted)).transpose()?;
            meter.spend(FETCH_UNITS)?;
        }
        let stored = match &self.place {
            Some(place) if !place.is_at(&wanted) => {
                return Err(Damage::Record(key.to_vec()).into());
            }
            Some(place) if !search.may_match_in(place.block()) => None,
            Some(place) => Some(naming(key, place.value_once())?),
            None => Some(records.fetch(store, key, number)?.into()),
        };
        if let Some(stored) = stored
            && search.passes(&records.body(store, &stored)?, meter)?
        {
            return Ok(found(stored.into_owned()));
        }
        if let Some(tree) =
            documents.filter(|tree| self.blocks_read > 64 + 2 * tree.bytes() / BLOCK_BYTES)
            && self.sieve.is_none()
            && !search.filter.calls_back()
        {
            let mut numbers = vec![];
            scan(
                records,
                tree,
                store,
                residual,
                &mut Examined::default(),
                meter,
                &mut |number, _, _, _| {
                    numbers.push(number);
                    Ok(())
                },
            )?;
            self.sieve = Some(numbers);
        }
        Ok(None)
    }

    fn through_index(
        &mut self,
        records: &Records,
        store: &impl Store,
        index: &Index,
        stream: usize,
        examined: &mut Examined,
        meter: &mut Meter,
    ) -> Result<Option<Match>> {
        let (plan, cursor) =
            (&self.plan, self.streams[stream].cursor.as_ref().ok_or(Damage::Bytes)?);
        let entry = cursor.key();
        let payload = index.decode(entry, cursor.value()?)?;
        let known = self.given_at.get(&payload.number);
        if known.is_some_and(|at| at.as_deref() != Some(entry)) {
            return Ok(None);
        }
        let id = &entry[entry.len() - payload.id_length..];
        examined.documents += u64::from(!payload.copy.is_empty());
        let mut found = Match {
            key: index.oriented(id),
            number: Some(payload.number),
            stored: payload.copy.to_vec(),
            entry: entry.to_vec(),
            hints: payload.hints.to_vec(),
            covering: plan.covers_residual.then_some(index.number),
        };
        if let Some(search) = &plan.residual {
            meter.spend(FETCH_UNITS)?;
            if !search.passes(&found.body(records, store, examined)?, meter)? {
                if plan.repeats.is_some() && found.stored.len() > LARGE_BYTES {
                    self.given_at.insert(payload.number, None);
                }
                return Ok(None);
            }
        }
        // A record is given only at its first entry in the scan, so no set of all ids need be kept.
        if let Some(ranges) = &plan.repeats {
            let body = records.body(store, found.stored(records, store, examined)?)?;
            let values = index.entries(Node::of_body(&body)?, usize::MAX, meter)?.values;
            let mut inside = values.iter().map(|value| [value, id].concat()).filter(|own| {
                ranges
                    .get(ranges.partition_point(|(_, high)| high <= own))
                    .is_some_and(|(low, _)| low <= own)
            });
            let first = if plan.reverse { inside.next_back() } else { inside.next() };
            if body.len() > LARGE_BYTES && inside.next().is_some() {
                self.given_at.insert(payload.number, first.clone());
            }
            if first.is_some_and(|first| first != entry) {
                return Ok(None);
            }
        }
        found.covering = plan.covers_fields.then_some(index.number);
        Ok(Some(found))
    }
}

type Visitor<'v> =
    dyn FnMut(&mut dyn FnMut() -> Match, &mut Examined, &mut Meter) -> Result<()> + 'v;
type DocumentVisitor<'v> = dyn FnMut(u64, &[u8], &mut Examined, &mut Meter) -> Result<()> + 'v;

/// Visits the number and the stored bytes of each document that matches, in the order of their numbers.
fn scan(
    records: &Records,
    documents: &Tree,
    store: &impl Store,
    search: Option<&Search>,
    examined: &mut Examined,
    meter: &mut Meter,
    visit: &mut DocumentVisitor,
) -> Result<()> {
    let mut cursor = Cursor::new(documents, store, &[], END, false)?;
    while cursor.advance(documents, store, meter)? {
        examined.documents += 1;
        if search.zip(cursor.block()).is_some_and(|(search, block)| !search.may_match_in(block)) {
            examined.documents += cursor.skip_block(meter)?;
            continue;
        }
        let stored = cursor.value().map_err(|_| documents.damage())?;
        if search.map_or(Ok(true), |search| search.passes(&records.body(store, stored)?, meter))? {
            visit(document_number(cursor.key()), stored, examined, meter)?;
        }
    }
    Ok(())
}
