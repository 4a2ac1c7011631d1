//! Cutting a text into *terms*, by the rules of MongoDB's text indexes.
//!
//! A term is a word in lower case, cut to its stem and then stripped of its accents. A language's most
//! common words, its *stop words*, give no term. Indexes store terms, so this is part of the data format.

use std::borrow::Cow;

use foldhash::HashSet;
use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::CodePointSetData;
use icu_properties::props::{Dash, Diacritic, PatternSyntax, QuotationMark, TerminalPunctuation};
use rust_stemmers::{Algorithm, Stemmer};

/// A longer word is left as it is, since the stemmer's time grows with the square of its length.
const MAX_STEMMED_BYTES: usize = 256;

/// The library's English list has other words than MongoDB's.
const ENGLISH: &str = "a about above after again against all am an and any are aren't as at be because \
    been before being below between both but by can't cannot could couldn't did didn't do does doesn't \
    doing don't down during each few for from further had hadn't has hasn't have haven't having he he'd \
    he'll he's her here here's hers herself him himself his how how's i i'd i'll i'm i've if in into is \
    isn't it it's its itself let's me more most mustn't my myself no nor not of off on once only or \
    other ought our ours ourselves out over own same shan't she she'd she'll she's should shouldn't so \
    some such than that that's the their theirs them themselves then there there's these they they'd \
    they'll they're they've this those through to too under until up very was wasn't we we'd we'll we're \
    we've were weren't what what's when when's where where's which while who who's whom why why's with \
    won't would wouldn't you you'd you'll you're you've your yours yourself yourselves";

/// Says which differences between words count.
#[derive(Clone, Copy)]
pub struct Sensitivity {
    pub case: bool,
    pub accents: bool,
}

#[derive(Default)]
pub struct Language {
    stemmer: Option<Stemmer>,
    stop_words: HashSet<&'static str>,
    code: &'static str,
}

impl Language {
    /// Takes a code of ISO 639-1. The default is no language, which has no stems or stop words.
    pub fn new(code: &str) -> Option<Self> {
        use Algorithm::*;
        let known = [
            ("da", Danish),
            ("de", German),
            ("en", English),
            ("es", Spanish),
            ("fi", Finnish),
            ("fr", French),
            ("hu", Hungarian),
            ("it", Italian),
            ("nb", Norwegian),
            ("nl", Dutch),
            ("pt", Portuguese),
            ("ro", Romanian),
            ("ru", Russian),
            ("sv", Swedish),
            ("tr", Turkish),
        ];
        let (code, algorithm) = known.into_iter().find(|it| it.0 == code)?;
        let stop_words = match code {
            "en" => ENGLISH.split_whitespace().collect(),
            _ => stop_words::lookup(code.replace("nb", "no"))?.iter().copied().collect(),
        };
        Some(Self { stemmer: Some(Stemmer::create(algorithm)), stop_words, code })
    }

    pub fn words<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let keeps_apostrophes = self.code == "en";
        let parts = text.split(move |it| is_delimiter(it) && !(keeps_apostrophes && it == '\''));
        parts.filter(|word| !word.is_empty())
    }

    pub fn term(&self, word: &str, sensitivity: Sensitivity) -> Option<String> {
        let lower = self.lowered(word);
        if self.stop_words.contains(&*lower) {
            return None;
        }
        let word = if sensitivity.case { word } else { &lower };
        let stemmer = self.stemmer.as_ref().filter(|_| word.len() <= MAX_STEMMED_BYTES);
        let stem = stemmer.map_or(word.into(), |stemmer| stemmer.stem(word));
        Some(if sensitivity.accents { stem.into() } else { without_accents(&stem) })
    }

    /// Returns a text without the differences that do not count, for finding a phrase in it.
    pub fn folded(&self, text: &str, sensitivity: Sensitivity) -> String {
        let text = if sensitivity.case { Cow::from(text) } else { self.lowered(text).into() };
        if sensitivity.accents { text.into() } else { without_accents(&text) }
    }

    fn lowered(&self, text: &str) -> String {
        let is_turkish = self.code == "tr";
        let lower = |letter: char| match letter {
            'I' if is_turkish => 'ı',
            'İ' if !is_turkish => letter,
            'ς' => 'σ',
            _ => letter.to_lowercase().next().unwrap_or(letter),
        };
        text.chars().map(lower).collect()
    }
}

fn is_delimiter(it: char) -> bool {
    !it.is_ascii_alphanumeric()
        && (it.is_whitespace()
            || matches!(it, '\u{AD}' | '\u{30FB}' | '\u{FF65}')
            || CodePointSetData::new::<PatternSyntax>().contains(it)
            || CodePointSetData::new::<Dash>().contains(it)
            || CodePointSetData::new::<QuotationMark>().contains(it)
            || CodePointSetData::new::<TerminalPunctuation>().contains(it))
}

fn without_accents(text: &str) -> String {
    let is_accent = |it: &char| CodePointSetData::new::<Diacritic>().contains(*it);
    let decomposed = DecomposingNormalizerBorrowed::new_nfd().normalize(text);
    decomposed.chars().filter(|it| it.is_ascii_alphanumeric() || !is_accent(it)).collect()
}
