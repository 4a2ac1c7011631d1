use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::error::Error;
use crate::testing::{Fixture, networks, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn puts_and_deletes_agree_with_a_map(steps in vec((networks(), any::<Option<i8>>()), 0..80)) {
        let (mut fixture, mut model) = (Fixture::new(), BTreeMap::new());
        let mut most = 0;
        for &(network, score) in &steps {
            match score {
                Some(score) => fixture.put(network, score.into(), model.insert(network, score).is_none()),
                None if model.remove(&network).is_some() => fixture.delete(network),
                None => {}
            }
            most = most.max(model.len());
        }
        prop_assert_eq!((fixture.totals.count, fixture.totals.rows), (model.len() as u64, most as u64));
        for (network, _) in steps {
            let expected = model.get(&network).map(|&score| Fixture::json(network, score.into()));
            prop_assert_eq!(fixture.read(network).unwrap(), expected);
        }
    }

    #[test]
    fn a_changed_value_is_an_error_or_leaves_the_answer_right(
        stored in proptest::collection::btree_set(networks(), 1..8),
        entry: prop::sample::Index,
        byte: prop::sample::Index,
        flip in 1..=255u8,
        cut: bool,
    ) {
        let mut fixture = Fixture::new();
        stored.iter().for_each(|&network| fixture.put(network, 7, true));
        let mut fixture = fixture.reopened();
        let entries = entry.index(fixture.entries.len());
        let value = fixture.entries.values_mut().nth(entries).unwrap();
        let at = byte.index(value.len());
        if cut { value.truncate(at) } else { value[at] ^= flip }
        for network in stored {
            match fixture.read(network) {
                Ok(found) => prop_assert_eq!(found, Some(Fixture::json(network, 7))),
                Err(error) => prop_assert!(matches!(error, Error::Damaged(_))),
            }
        }
    }
}
