//! A manifest lists a tree's runs, and decides which of them to merge.
//!
//! It is stored in the table `totals`, sealed together with its key. It holds four varints: the next
//! unused space, the flags, the credit, and 0 or one more than `unfilled`. Then, for each run from the
//! newest, come its id, its bytes and its state, as varints, and its floor, as counted bytes. The state
//! is 1 for a source, 2 for the target of an optional merge, and otherwise 0.

use crate::checksum::{seal, unseal};
use crate::varint;

/// Small writes gather in the newest run until it has this many bytes.
const GATHERING_BYTES: u64 = 16 << 10;
/// With more runs than this, a tiered tree merges sooner.
const MANY_RUNS: usize = 20;
/// An optional merge may rewrite a large run for a few entries, so writes pay for it this much slower.
const OPTIONAL_SLOWNESS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layering {
    /// There is one run, and every change is written into it.
    InPlace,
    /// There are few runs, of very different sizes. This suits a tree in which writes look keys up.
    Leveled,
    /// Eight runs of like size are merged at a time, which rewrites each entry the least.
    Tiered,
}

impl Layering {
    /// Returns how many bytes each merge must read for each byte that is written, to keep up.
    pub(super) fn pace(self) -> u64 {
        if self == Self::Leveled { 34 } else { 16 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: u32,
    pub bytes: u64,
    /// A *source* is being merged into the next older run that is not a source, its *target*.
    pub is_source: bool,
    /// In a tiered tree, this marks the target of a merge that a pause in the writes began.
    pub is_optional: bool,
    /// The entries below this key have been moved to the target, and no longer count.
    pub floor: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Manifest {
    pub runs: Vec<Run>,
    pub next_space: u32,
    pub flags: u32,
    /// Writes owe each merge this many bytes of work, unless it is optional.
    pub credit: u64,
    /// While the tree is being rebuilt, this is the first number that it may lack the entries of.
    pub unfilled: Option<u64>,
}

impl Manifest {
    pub fn decode(key: &[u8], stored: &[u8]) -> Option<Self> {
        let rest = &mut unseal(key, stored)?;
        let [next_space, flags, credit, unfilled] = [(); 4].map(|()| varint::read(rest));
        let mut runs = vec![];
        while !rest.is_empty() {
            let [id, bytes, state] = [(); 3].map(|()| varint::read(rest));
            let floor = varint::read_counted(rest)?.to_vec();
            let (is_source, is_optional) = (state? == 1, state? == 2);
            runs.push(Run { id: id? as u32, bytes: bytes?, is_source, is_optional, floor });
        }
        let has_target = runs.last().is_none_or(|base| !base.is_source);
        let (next_space, flags) = (next_space? as u32, flags? as u32);
        let (credit, unfilled) = (credit?, unfilled?.checked_sub(1));
        has_target.then_some(Self { runs, next_space, flags, credit, unfilled })
    }

    pub fn encode(&self, key: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        let unfilled = self.unfilled.map_or(0, |number| number + 1);
        for number in [self.next_space.into(), self.flags.into(), self.credit, unfilled] {
            varint::write(&mut out, number);
        }
        for run in &self.runs {
            let state = if run.is_source { 1 } else { 2 * u64::from(run.is_optional) };
            for number in [run.id.into(), run.bytes, state] {
                varint::write(&mut out, number);
            }
            varint::write_counted(&mut out, &run.floor);
        }
        seal(key, &out)
    }

    /// Returns whether small writes can go into the newest run.
    pub fn is_gathering(&self) -> bool {
        matches!(&self.runs[..], [run, _, ..] if !run.is_source && run.bytes < GATHERING_BYTES)
    }

    /// Begins the merges that are due while writes go on.
    pub fn plan(&mut self, layering: Layering) {
        let (base, is_crowded) = (self.runs.len() - 1, self.runs.len() > MANY_RUNS);
        // Old versions of entries stay in the base until a merge, so that merge comes sooner.
        self.begin_merges(self.is_gathering().into(), false, |target| match layering {
            Layering::Tiered if target == base || is_crowded => 1.0,
            Layering::Tiered => 6.5,
            _ => 1.0 / 16.0,
        });
    }

    /// Begins the merges whose sources have at least a share of the bytes of their target.
    pub fn begin_merges(&mut self, first: usize, is_optional: bool, share: impl Fn(usize) -> f64) {
        let mut start = first;
        while start < self.runs.len() {
            let is_busy =
                |at: usize| self.runs[at.saturating_sub(1)..=at].iter().any(|r| r.is_source);
            let end = (start..self.runs.len()).find(|&at| is_busy(at)).unwrap_or(self.runs.len());
            let newer = |at: usize| self.runs[start..at].iter().map(|run| run.bytes).sum::<u64>();
            let is_due = |&at: &usize| newer(at) as f64 >= share(at) * self.runs[at].bytes as f64;
            if let Some(target) = (start + 1..end).rev().find(is_due) {
                self.runs[start..target].iter_mut().for_each(|run| run.is_source = true);
                self.runs[target].is_optional = is_optional;
            }
            start = end + 1;
        }
    }

    /// Returns how much of some `work` writes must do for the merge into a target.
    pub fn owed(&self, target: u32, work: u64) -> u64 {
        let is_optional = self.runs.iter().any(|run| run.id == target && run.is_optional);
        if is_optional && self.runs.len() < MANY_RUNS { work / OPTIONAL_SLOWNESS } else { work }
    }

    /// Returns the id of each merge's target, from the newest.
    pub fn targets(&self) -> Vec<u32> {
        let pairs = self.runs.windows(2).filter(|pair| pair[0].is_source && !pair[1].is_source);
        pairs.map(|pair| pair[1].id).collect()
    }
}

/// Returns whether a stored manifest is whole and has at most one run, or is damaged.
pub fn is_settled(key: &[u8], stored: &[u8]) -> bool {
    Manifest::decode(key, stored).is_none_or(|it| it.runs.len() < 2 && it.unfilled.is_none())
}
