use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::testing::{Entries, seeded};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;
type Changes = Vec<(Vec<u8>, Option<Vec<u8>>)>;

fn styles() -> impl Strategy<Value = Style> {
    let layerings = [Layering::InPlace, Layering::Leveled, Layering::Tiered];
    (prop::sample::select(layerings.to_vec()), 100..1000usize).prop_map(
        |(layering, block_bytes)| Style {
            table: Table::Indexes,
            block_bytes,
            layering,
            summarize: None,
        },
    )
}

/// Generates keys that repeat, and that may share prefixes longer than a key of LMDB.
fn keys() -> impl Strategy<Value = Vec<u8>> {
    let lengths = prop::sample::select(vec![0, 0, 0, 0, 0, 0, 478, 479, 480, 1000]);
    (lengths, vec(0..9u8, 0..4)).prop_map(|(length, tail)| [vec![4; length], tail].concat())
}

fn batches() -> impl Strategy<Value = Vec<Changes>> {
    let value =
        prop_oneof![4 => vec(any::<u8>(), 0..9), 1 => (0..3000usize).prop_map(|n| vec![7; n])];
    vec(vec((keys(), prop::option::weighted(0.7, value)), 0..120), 0..25)
}

fn change(tree: &mut Tree, model: &mut Model, changes: Changes) {
    for (key, value) in changes {
        match value {
            Some(value) => {
                tree.put(key.clone(), value.clone());
                model.insert(key, value);
            }
            None => {
                model.remove(&key);
                tree.delete(key);
            }
        }
    }
}

fn read(
    tree: &Tree,
    store: &Entries,
    low: &[u8],
    high: &[u8],
    reverse: bool,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut cursor, mut found) = (Cursor::new(tree, store, low, high, reverse)?, vec![]);
    while cursor.advance(tree, store, &mut Meter::free())? {
        found.push((cursor.key().to_vec(), cursor.value()?.to_vec()));
    }
    Ok(found)
}

fn assert_agrees(tree: &Tree, store: &Entries, model: &Model, low: &[u8], high: &[u8]) {
    let inside = model.clone().into_iter().filter(|(key, _)| low <= &key[..] && &key[..] < high);
    let mut expected: Vec<_> = inside.collect();
    assert_eq!(read(tree, store, low, high, false).unwrap(), expected);
    let count = tree.count(store, (low, high), u64::MAX, &mut Meter::free()).unwrap();
    assert_eq!(count, expected.len() as u64);
    expected.reverse();
    assert_eq!(read(tree, store, low, high, true).unwrap(), expected);
    assert_eq!(tree.get(store, low).unwrap().as_ref(), model.get(low));
}

fn index_style(layering: Layering) -> Style {
    Style { table: Table::Indexes, block_bytes: 4080, layering, summarize: None }
}

/// Returns a key that is far from those of the neighbouring numbers.
fn scattered(number: u64) -> Vec<u8> {
    (number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1).to_be_bytes().into()
}

#[test]
fn sustained_writes_keep_the_runs_few_and_the_blocks_full() {
    for (layering, most) in [(Layering::Leveled, 5), (Layering::Tiered, 22)] {
        let (mut tree, mut store) = (Tree::new(index_style(layering), 1, 0), Entries::new());
        for number in 0..200_000u64 {
            tree.put(scattered(number), vec![0; 12]);
            if number % 100 == 99 {
                tree.flush(&mut store).unwrap();
                assert!(tree.runs() <= most, "{} runs", tree.runs());
            }
        }
        while tree.settle(&mut store, u64::MAX, 1 << 20).unwrap() {}
        assert_eq!(tree.runs(), 1);
        assert!(
            tree.bytes() as usize > 3400 * store.len(),
            "{}",
            tree.bytes() as usize / store.len()
        );
    }
}

#[test]
fn writes_finish_a_merge_that_a_pause_began_but_slowly() {
    let style = index_style(Layering::Tiered);
    let (mut tree, mut store) = (Tree::new(style, 1, 0), Entries::new());
    let mut keys = (0..).map(scattered);
    let mut write = |tree: &mut Tree, store: &mut Entries, batches| {
        for _ in 0..batches {
            keys.by_ref().take(100).for_each(|key| tree.put(key, vec![0; 12]));
            tree.flush(store).unwrap();
            assert!(tree.runs() <= 22, "{} runs", tree.runs());
        }
    };
    let is_merging = |tree: &Tree| tree.manifest.targets().contains(&0);
    write(&mut tree, &mut store, 1000);
    while tree.settle(&mut store, u64::MAX, 1 << 20).unwrap() {}
    write(&mut tree, &mut store, 100);
    while !is_merging(&tree) {
        assert!(tree.settle(&mut store, u64::MAX, 1000).unwrap());
    }
    tree = Tree::open(&store, style, 1, 0).unwrap();
    // At the full pace, these batches would finish the merge.
    write(&mut tree, &mut store, 300);
    assert!(is_merging(&tree));
    write(&mut tree, &mut store, 500);
    assert!(!is_merging(&tree) && tree.manifest.runs.iter().all(|run| !run.is_optional));
}

#[test]
fn only_a_tiered_tree_lets_a_merge_lag() {
    for (layering, may_lag) in [(Layering::Leveled, false), (Layering::Tiered, true)] {
        let (mut tree, mut store) = (Tree::new(index_style(layering), 1, 0), Entries::new());
        let mut keys = (0..).map(scattered);
        while tree.runs() < 2 || !tree.manifest.targets().is_empty() {
            keys.by_ref().take(100).for_each(|key| tree.put(key, vec![0; 12]));
            tree.flush(&mut store).unwrap();
        }
        assert!(tree.settle(&mut store, u64::MAX, 1).unwrap());
        let target = tree.manifest.targets()[0];
        assert_eq!(tree.manifest.owed(target, 400) < 400, may_lag);
    }
}

#[test]
fn an_optional_merge_stops_lagging_when_the_runs_are_many() {
    let owed = |count, target| {
        let run = |id| manifest::Run { id, is_optional: id == 0, ..Default::default() };
        Manifest { runs: (0..count).rev().map(run).collect(), ..Default::default() }
            .owed(target, 400)
    };
    assert_eq!([owed(19, 0), owed(20, 0), owed(19, 1)], [100, 400, 400]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, ..seeded() })]

    #[test]
    fn a_tree_agrees_with_a_map(style in styles(), batches in batches(), bounds in vec((keys(), keys(), 0..30_000u64), 25)) {
        let (mut tree, mut store, mut model) = (Tree::new(style, 1, 0), Entries::new(), Model::new());
        for (changes, (low, high, work)) in batches.into_iter().zip(bounds) {
            change(&mut tree, &mut model, changes);
            assert_agrees(&tree, &store, &model, &low, &high);
            tree.flush(&mut store).unwrap();
            if work % 4 == 0 {
                tree.settle(&mut store, u64::MAX, work).unwrap();
            }
            assert_agrees(&tree, &store, &model, &high, END);
            tree = Tree::open(&store, style, 1, 0).unwrap();
            assert_eq!(tree.verify(&store, &[], u64::MAX, &mut Meter::free()).unwrap(), END);
            let mut from = vec![];
            while from != END {
                from = tree.verify(&store, &from, 900, &mut Meter::free()).unwrap();
            }
            assert_agrees(&tree, &store, &model, &[], END);
        }
        let deletes = model.keys().map(|key| (key.clone(), None)).collect();
        change(&mut tree, &mut model, deletes);
        while tree.settle(&mut store, u64::MAX, 5000).unwrap() {}
        assert_agrees(&tree, &store, &model, &[], END);
        prop_assert!(tree.runs() <= 1 && store.len() <= 30, "{} entries are left", store.len());
    }

    #[test]
    fn a_flipped_bit_is_an_error_or_leaves_the_answer_right(
        style in styles(),
        batches in batches(),
        flips in vec((any::<Index>(), any::<Index>(), any::<bool>()), 8),
    ) {
        let (mut tree, mut sound, mut model) = (Tree::new(style, 1, 0), Entries::new(), Model::new());
        tree.flush(&mut sound).unwrap();
        for changes in batches {
            change(&mut tree, &mut model, changes);
            tree.flush(&mut sound).unwrap();
        }
        for (entry, bit, in_key) in flips {
            let mut store = sound.clone();
            let mut key = store.keys().nth(entry.index(store.len())).unwrap().clone();
            let mut value = store.remove(&key).unwrap();
            let bytes = if in_key { &mut key.1 } else { &mut value };
            let bit = bit.index(8 * bytes.len());
            bytes[bit / 8] ^= 1 << (bit % 8);
            store.insert(key, value);
            let Ok(tree) = Tree::open(&store, style, 1, 0) else { continue };
            for (key, value) in model.iter().step_by(7) {
                prop_assert!(tree.get(&store, key).ok().is_none_or(|it| it.as_ref() == Some(value)));
            }
            let all = read(&tree, &store, &[], END, false);
            prop_assert!(all.ok().is_none_or(|all| all.into_iter().collect::<Model>() == model));
        }
    }

    #[test]
    fn a_sealed_block_of_any_bytes_is_read_without_a_panic(bytes in vec(0..20u8, 0..90), key in keys()) {
        let sealed = crate::checksum::seal(&[], &bytes);
        if let Some(block) = Block::decode(&[], sealed).map(Arc::new) {
            let is_in_order = Block::is_in_order(&block);
            let place = Place::seek(block, &key);
            prop_assert!(!is_in_order || place.map_or(true, |it| !it.is_entry() || *it.key() >= *key));
        }
    }
}
