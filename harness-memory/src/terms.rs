//! Text normalization and tokenization for search, in any language and with no dictionary.

use std::collections::BTreeSet;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Normalizes case, spacing, Unicode form and a final full stop. Other punctuation stays, since `x < 5` is not `x > 5`.
pub(crate) fn normalize(text: &str) -> String {
    let text = text.nfkc().collect::<String>().to_lowercase();
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .trim_end_matches(['.', '。', '।'])
        .trim_end()
        .into()
}

/// The search terms of a text.
///
/// A word gives its first three letters and every run of four, so inflected forms and compounds share most of
/// theirs. A script with no spaces gives every pair of characters, and each ideograph.
pub(crate) fn terms(text: &str) -> BTreeSet<String> {
    let letters: Vec<char> = text
        .nfkd()
        .flat_map(char::to_lowercase)
        .filter_map(fold)
        .nfc()
        .collect();
    let mut terms = BTreeSet::new();
    for word in letters.chunk_by(|a, b| kind(*a) == kind(*b)) {
        let runs = |length: usize| word.windows(length.min(word.len())).map(String::from_iter);
        match word.first().map(|first| kind(*first)) {
            Some(Kind::Letter) => {
                terms.extend(runs(3).take(1));
                terms.extend(runs(4));
            }
            Some(Kind::Digit) => terms.extend(runs(20).take(1)),
            Some(Kind::Unspaced) => {
                terms.extend(runs(2));
                terms.extend(
                    word.iter()
                        .filter(|c| is_ideograph(**c))
                        .map(char::to_string),
                );
            }
            Some(Kind::Gap) | None => {}
        }
    }
    terms
}

/// Drops the accents, vowel points and apostrophes that people often leave out.
fn fold(c: char) -> Option<char> {
    match c {
        '\u{300}'..='\u{36f}'
        | '\u{591}'..='\u{5bd}'
        | '\u{64b}'..='\u{652}'
        | '\u{ad}'
        | '\''
        | '’'
        | 'ʼ' => None,
        'ł' => Some('l'),
        'đ' => Some('d'),
        'ø' => Some('o'),
        'ı' => Some('i'),
        'ς' => Some('σ'),
        c => Some(c),
    }
}

#[derive(PartialEq)]
enum Kind {
    Letter,
    Digit,
    Unspaced,
    Gap,
}

fn kind(c: char) -> Kind {
    match c {
        c if c.is_numeric() => Kind::Digit,
        c if !c.is_alphabetic() && !is_combining_mark(c) => Kind::Gap,
        // Thai, Lao, Tibetan and Burmese; Khmer; kana; Hangul, whose particles join their words.
        '\u{e00}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{30ff}'
        | '\u{ac00}'..='\u{d7af}' => Kind::Unspaced,
        c if is_ideograph(c) => Kind::Unspaced,
        _ => Kind::Letter,
    }
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}
