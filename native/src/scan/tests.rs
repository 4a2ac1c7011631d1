use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::error::Error;
use crate::network::Network;
use crate::store::Table;
use crate::testing::{Fixture, seeded};

fn score() -> Word {
    Word::new(Fixture::SCORE_AT, 4, Encoding::Signed).unwrap()
}

fn stored(scores: &[i64]) -> Fixture {
    let mut fixture = Fixture::new();
    for (address, &score) in (0..).zip(scores) {
        fixture.put(Network::new(4, address, 32).unwrap(), score, true);
    }
    fixture.reopened()
}

macro_rules! scan {
    ($fixture:expr, $predicate:expr) => {
        Scan {
            total: $fixture.totals.rows,
            rows: &$fixture.rows(),
            predicate: &$predicate,
            meter: Meter::free(),
            verifying: Duration::ZERO,
            trail: Trail::default(),
        }
    };
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_comparison_agrees_with_integers(
        scores in vec(-9..9i64, 0..20),
        operand in prop_oneof![-10..10i128, any::<i128>()],
        accepted in prop::sample::select(vec![
            &[Less][..], &[Less, Equal], &[Equal], &[Equal, Greater], &[Greater],
        ]),
    ) {
        let predicate = Predicate::compare(score(), accepted, Operand::Integer(operand)).unwrap();
        let passes = |at: &u64| accepted.contains(&i128::from(scores[*at as usize]).cmp(&operand));
        let expected: Vec<u64> = (0..scores.len() as u64).filter(passes).collect();
        let fixture = stored(&scores);
        prop_assert_eq!(scan!(fixture, predicate).numbers().unwrap(), expected);
    }

    #[test]
    fn groups_agree_with_a_map(scores in vec(-3..3i64, 0..20), wide: bool) {
        let padding = Word::new(100, 40, Encoding::Bytes).unwrap();
        let key = if wide { vec![padding, score()] } else { vec![score()] };
        let mut sums = [Accumulator::new(Column { word: score(), bit: None }, Operation::Sum)];
        let fixture = stored(&scores);
        let groups = scan!(fixture, Predicate::Constant(true)).group(key, &mut sums, |_| Ok(()));
        let found: BTreeMap<_, _> = (groups.unwrap().iter().zip(&sums[0].totals))
            .map(|(group, sum)| (scores[group.first_row as usize], (group.count, sum.integer)))
            .collect();
        let mut expected = BTreeMap::new();
        for score in scores {
            let (count, sum) = expected.entry(score).or_insert((0, 0));
            (*count, *sum) = (*count + 1, *sum + i128::from(score));
        }
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn the_top_keeps_just_the_rows_that_can_lead(scores in vec(-9..9i64, 5..20), wanted in 1..5usize) {
        let rank = Rank::Value { column: Column { word: score(), bit: None }, direction: 1.0 };
        let (fixture, mut top) = (stored(&scores), Top::new(rank, None, wanted, 0.0));
        let blocks = 0..fixture.totals.rows.div_ceil(3);
        let kept = scan!(fixture, Predicate::Constant(true)).select(blocks, Some(&mut top));
        let mut sorted = scores.clone();
        sorted.sort_unstable();
        let leading = scores.iter().filter(|&&score| score <= sorted[wanted - 1]).count();
        prop_assert_eq!(kept.unwrap().len(), leading);
    }

    #[test]
    fn any_harm_to_a_block_fails_the_scan(
        block in 0..3usize,
        byte: prop::sample::Index,
        harm in 0..3u8,
    ) {
        let mut fixture = stored(&[1; 8]);
        let is_block = |key: &&(Table, Vec<u8>)| key.0 == Table::Blocks;
        let key = fixture.entries.keys().filter(is_block).nth(block).unwrap().clone();
        let rows = fixture.entries.get_mut(&key).unwrap();
        let at = byte.index(rows.len());
        match harm {
            0 => rows[at] ^= 1,
            1 => rows.truncate(at),
            _ => drop(fixture.entries.remove(&key)),
        }
        let result = scan!(fixture, Predicate::Constant(true)).numbers();
        prop_assert!(matches!(result, Err(Error::Damaged(Damage::Row(_)))));
    }
}
