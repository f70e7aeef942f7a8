//! Picks the secrets out of a file of settings, whatever its format.
//!
//! A value is classified by its name and by its form. Each value that is picked is masked in everything that the model
//! reads, so one that could be an ordinary word or name is left alone, even if it is a password.

use std::sync::LazyLock;

use regex::Regex;

/// A file with more holds data.
const MAX_PER_FILE: usize = 500;
/// Anything shorter would be masked inside ordinary text.
const MIN_BYTES: usize = 6;
const MAX_BYTES: usize = 4096;

macro_rules! pattern {
    ($name:ident, $pattern:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| {
            // Unicode's word characters take milliseconds to compile.
            Regex::new(&$pattern.replace(r"\w", "[[:word:]]")).expect("the pattern is fixed")
        });
    };
}

pattern!(NAME, r"(?-u)[A-Za-z_][\w.-]*");
pattern!(WORD, r"(?-u)[A-Z]?[a-z]+|[A-Z]+");
// What follows a name: something that assigns, and a value. The first group is a separator that data has too.
pattern!(
    VALUE,
    r#"(?x) ^ ["']? \]?
    (?: [\ \t]* (?: => | :?= | : (?: [\ ]* [|>]-? \r?\n \s* )? ) | > | ,? \s+ "?value"? \s* [:=] | ( , \s* | [\ \t] ) )
    [\ \t]* (?i: ["']? (?: bearer | basic | token ) \ + )?
    (?: "( (?: [^"\\\n] | \\. )* )" | '( [^'\n]* )' | ( [^\s"'<]+ ) )"#
);
// The password in a URL, a token in place of its user, and the last field of a line of `.pgpass`.
pattern!(
    LOGIN,
    r#"(?mx) :// [^\s/:@"']* : ([^\s/"']+) @ | https?:// ([\w-]{20,}) @ | ^ [\w.*-]+ : (?:\d+|\*) : [\w*-]+ : [\w*-]+ : (\S+) \r? $"#
);
pattern!(
    PASSWORD_WORD,
    r"^(?:\w*(?:password|passwd|passphrase|secret|token|apikey|accesskey|privatekey)|(?:require|smtp|db|store|key|admin)?pass|pwd|pw)$"
);
pattern!(
    KEY_WORD,
    r"^(?:\w*key|auth|authorization|credentials?|salt|pepper|pat|sig|cookie|dsn|webhook|keys|tokens|secrets)$"
);
// A name that ends in one of these describes a secret and is none.
pattern!(
    DESCRIPTOR,
    r"^(?:file|path|dir|class|name|ids?|host|type|header|prefix|algorithm|arn|version|sha|commit|digest|user|username|email|at|expiry|expires|ref|regex|pattern|format|bucket|endpoint|region|image|tag|model|env|var)$"
);
pattern!(
    ORDINARY,
    r"(?x) ^ (?: [\d\s.,:+/TZ-]+ | \d+ \ ? [A-Za-z]{1,7}              # a number, a time or a quantity
      | \$ [A-Za-z_]+ [A-Z\d_]* | %\w+% | .* (?: \$[{(] | \{\{ | <% ) .* | [<\[{] .* [>\]}]   # a variable or a template
      | (?: [.~]*/ | [A-Z]:\\ ) [\w.-]+ [/\\.] [\w./\\-]+ | [\w./-]+ \. [a-z][a-z\d]{1,4}     # a path or a host
      | [\w.-]+ : \d{2,5} | (?: \w[\w+:]* : )? // .* | arn:.* | -----BEGIN.*
      | (?: [a-z_]+ \. )+ [A-Za-z_]+ (?: \d+ [A-Za-z_]* )? | \#[[:xdigit:]]{6}     # a name in code or a colour
      | .* (?i: example | change.?(?:me|this) | your[\ _-] | placeholder | x{5} | \*{3} | \.{3} ) .* ) $"
);

// Words and numbers with punctuation between them, such as `tenant_id_2024`.
pattern!(SLUG, r"^(?:[a-z]*\d*[_.:/-])+[a-z]*\d*$");

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Name {
    /// It says that its value is public, or only describes a secret.
    Harmless,
    Other,
    /// It may name a secret, or the key of a cache or a table.
    Key,
    Password,
}

impl Name {
    fn of(name: &str) -> Self {
        let words: Vec<_> = WORD
            .find_iter(name)
            .map(|word| word.as_str().to_ascii_lowercase())
            .collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let Some(last) = words.last() else {
            return Self::Other;
        };
        if DESCRIPTOR.is_match(last) || has(&["public", "publishable"]) {
            Self::Harmless
        } else if PASSWORD_WORD.is_match(last)
            || (last == "key" && has(&["api", "secret", "access", "private", "master"]))
        {
            Self::Password
        } else if words
            .iter()
            .any(|word| PASSWORD_WORD.is_match(word) || KEY_WORD.is_match(word))
        {
            Self::Key
        } else {
            Self::Other
        }
    }
}

/// The secrets in `text`, the content of the file at `path`. In a file that `holds_credentials`, a long random value
/// needs no telling name.
pub fn secrets_in(path: &str, text: &str, holds_credentials: bool) -> Vec<String> {
    let logins = LOGIN
        .captures_iter(text)
        .filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str()));
    let mut found: Vec<_> = logins.filter(|value| is_password(value)).collect();
    // A file such as `master.key` holds nothing but its value.
    if Name::of(path) >= Name::Key
        && !text
            .trim()
            .trim_end_matches('=')
            .contains([' ', '\n', '=', '"'])
    {
        found.extend(Some(text.trim()).filter(|value| is_password(value)));
    }
    let mut consumed = 0;
    for name in NAME.find_iter(text).filter(|name| name.len() <= 100) {
        if name.start() < consumed {
            continue;
        }
        let kind = Name::of(name.as_str());
        if kind == Name::Harmless || (kind == Name::Other && !holds_credentials) {
            continue;
        }
        let Some((value, is_assigned, end)) = value_after(text, name.range()) else {
            continue;
        };
        let before = found.len();
        match kind {
            // A webhook's or a DSN's secret is a part of its address.
            _ if value.contains("://") => {
                let parts = value.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
                found.extend(parts.filter(|part| {
                    is_random(part, 20) && (kind != Name::Other || has_both_cases(part))
                }));
            }
            Name::Password if is_assigned => {
                found.extend(Some(value).filter(|value| is_password(value)))
            }
            Name::Password | Name::Key => {
                found.extend(Some(value).filter(|value| is_random(value, 8)))
            }
            _ => found.extend(Some(value).filter(|it| {
                is_assigned && is_random(it, 20) && has_both_cases(it) && !it.contains([';', ':'])
            })),
        }
        if found.len() > before && !value.contains("://") {
            consumed = end;
        }
    }
    let unescaped = |value: &str| {
        serde_json::from_str::<String>(&format!("\"{value}\""))
            .ok()
            .filter(|it| it != value)
    };
    found
        .into_iter()
        .take(MAX_PER_FILE)
        .flat_map(|value| [Some(value.to_owned()), unescaped(value)])
        .flatten()
        .collect()
}

/// The value that follows the name at `name`, whether it is clearly assigned to it, and where it ends.
fn value_after(text: &str, name: std::ops::Range<usize>) -> Option<(&str, bool, usize)> {
    let groups =
        VALUE.captures(&text[name.end..text.floor_char_boundary(name.end + 2 * MAX_BYTES)])?;
    let found = groups.iter().skip(2).flatten().next()?;
    let mut value = found.as_str();
    let before = &text[..name.start];
    if groups.get(4).is_some() {
        // A part of a query, a connection string or an object ends where the next begins.
        let ends: &[char] = match before.chars().next_back() {
            Some('?' | '&' | ';') => &['&', ';'],
            Some('{' | ',') => &[',', '}'],
            _ => &[],
        };
        value = value.split(ends).next()?.trim_end_matches([',', ';', '}']);
        // Brackets make it code, unless it is the value of an environment variable.
        if value.contains(['(', ')', '[', ']'])
            && (text[name.clone()].contains(char::is_lowercase) || found.start() > 1)
        {
            return None;
        }
    }
    // A flag, a `define` and a line of `.netrc` assign with a comma or a space.
    let is_word = text[name.end..].starts_with([' ', '\t'])
        && before.chars().next_back().is_none_or(char::is_whitespace);
    let ends_line = text[name.end + found.end()..]
        .chars()
        .next()
        .is_none_or(|next| "\r\n".contains(next));
    let is_spaced = before.ends_with("--") || before.ends_with("('") || (is_word && ends_line);
    if !is_spaced
        && groups
            .get(1)
            .is_some_and(|separator| separator.as_str().starts_with(','))
    {
        return None;
    }
    Some((
        value.trim(),
        groups.get(1).is_none() || is_spaced,
        name.end + found.start() + value.len(),
    ))
}

/// Whether this could be a password that a person chose, and is unlike a word or a name in code.
fn is_password(value: &str) -> bool {
    let is_words = value
        .chars()
        .all(|c| c.is_alphabetic() || " _.-/:,".contains(c));
    let is_phrase =
        value.len() >= 14 && value.chars().all(|c| c.is_lowercase() || " -".contains(c));
    let is_long_number = value.len() >= 12 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_plausible = (MIN_BYTES..=MAX_BYTES).contains(&value.len()) && !ORDINARY.is_match(value);
    is_long_number || (is_plausible && (!is_words || is_phrase)) || is_random(value, 8)
}

/// Whether a program made this up: it has `least` bytes or more, and few of them are in what could be words.
fn is_random(value: &str, least: usize) -> bool {
    let in_words: usize = WORD
        .find_iter(value)
        .filter(|word| is_like_a_word(word.as_str()))
        .map(|word| word.len())
        .sum();
    let alphanumeric = value.bytes().filter(u8::is_ascii_alphanumeric).count();
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    let is_camel_case = has_both_cases(value) && 4 * in_words >= 3 * letters;
    let is_mixed =
        !is_camel_case && (letters < alphanumeric || (has_both_cases(value) && letters >= 16));
    let is_plausible = (least..=MAX_BYTES).contains(&value.len())
        && !value.contains(char::is_whitespace)
        && !SLUG.is_match(value);
    is_plausible
        && is_mixed
        && alphanumeric >= least
        && 5 * in_words < 3 * alphanumeric
        && !ORDINARY.is_match(value)
}

fn is_like_a_word(letters: &str) -> bool {
    let vowels = letters
        .chars()
        .filter(|c| "aeiouyAEIOUY".contains(*c))
        .count();
    letters.len() >= 3 && 6 * vowels >= letters.len()
}

fn has_both_cases(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_lowercase())
        && value.contains(|c: char| c.is_ascii_uppercase())
}
