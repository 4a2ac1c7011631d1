//! This module parses and prints version numbers of three parts.

use std::str::FromStr;

/// A version is its major, minor and patch numbers.
pub type Version = [u16; 3];

pub const PARTS: [&str; 3] = ["major", "minor", "patch"];

pub fn parse(text: &str) -> Option<Version> {
    let mut parts = text.split('.').map(canonical_number);
    let version = [parts.next()??, parts.next()??, parts.next()??];
    parts.next().is_none().then_some(version)
}

pub fn text([major, minor, patch]: Version) -> String {
    format!("{major}.{minor}.{patch}")
}

/// Reads digits that have no sign and no leading zero.
pub fn canonical_number<T: FromStr>(text: &str) -> Option<T> {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..]).then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_is_read_back(version: Version) {
            prop_assert_eq!(parse(&text(version)), Some(version));
        }

        #[test]
        fn only_canonical_text_is_read(given in "[0-9+]{0,6}(\\.[0-9]{0,3}){1,3}") {
            prop_assert!(parse(&given).is_none_or(|version| text(version) == given));
        }
    }
}
