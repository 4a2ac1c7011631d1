//! Ordering strings as a language does, through ICU.
//!
//! Indexes store these keys, so the version of ICU's data is part of the data format.

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;

pub struct Collator(CollatorBorrowed<'static>);

impl Collator {
    /// `tag` is a language tag, whose extensions choose the variant, the first case and numeric order.
    /// `shifted` says that spaces are ignored, and whether punctuation is too.
    pub fn new(tag: &str, strength: u8, case_level: bool, shifted: Option<bool>) -> Option<Self> {
        use Strength::{Identical, Primary, Quaternary, Secondary, Tertiary};
        let strengths = [Primary, Secondary, Tertiary, Quaternary, Identical];
        let mut options = CollatorOptions::default();
        options.strength = Some(*strengths.get(usize::from(strength).checked_sub(1)?)?);
        options.case_level = Some(if case_level { CaseLevel::On } else { CaseLevel::Off });
        options.alternate_handling = Some(match shifted {
            Some(_) => AlternateHandling::Shifted,
            None => AlternateHandling::NonIgnorable,
        });
        options.max_variable =
            shifted.map(|both| if both { MaxVariable::Punctuation } else { MaxVariable::Space });
        let preferences = CollatorPreferences::from(tag.parse::<Locale>().ok()?);
        CollatorBorrowed::try_new(preferences, options).ok().map(Self)
    }

    /// Writes a string's sort key, which holds no zero byte.
    pub(super) fn write(&self, out: &mut Vec<u8>, text: &[u8]) {
        let Ok(()) = self.0.write_sort_key_utf8_to(text, out);
    }
}
