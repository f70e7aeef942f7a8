//! Small bugs in Python source: each mutant differs from it in one operator, name or number.

/// Longer operators come first, so that `<=` is never read as `<`. One with no replacement is left alone.
const SWAPS: [(&str, Option<&str>); 25] = [
    ("->", None),
    ("<<", None),
    (">>", None),
    ("**", Some("*")),
    ("//", Some("%")),
    ("==", Some("!=")),
    ("!=", Some("==")),
    ("<=", Some("<")),
    (">=", Some(">")),
    ("<", Some("<=")),
    (">", Some(">=")),
    ("+", Some("-")),
    ("-", Some("+")),
    ("*", Some("+")),
    ("/", Some("*")),
    ("%", Some("//")),
    ("and", Some("or")),
    ("or", Some("and")),
    ("not", Some("")),
    ("True", Some("False")),
    ("False", Some("True")),
    ("min", Some("max")),
    ("max", Some("min")),
    ("any", Some("all")),
    ("all", Some("any")),
];

/// Every mutant of `source`, in the order of the place that differs. Some may not compile.
pub fn mutants(source: &str) -> Vec<String> {
    let (mut found, mut rest) = (Vec::new(), source);
    while let Some(token) = first_token(rest) {
        let (before, after) = (&source[..source.len() - rest.len()], &rest[token.len()..]);
        let swap = SWAPS
            .iter()
            .find(|(from, _)| *from == token)
            .and_then(|(_, to)| to.map(String::from));
        if let Some(new) =
            swap.or_else(|| Some((token.parse::<u64>().ok()?.checked_add(1)?).to_string()))
        {
            let after = if new.is_empty() {
                after.trim_start_matches(' ')
            } else {
                after
            };
            found.push([before, &new, after].concat());
        }
        rest = after;
    }
    found
}

/// A comment, a string, a word, a number, an operator or one other character.
fn first_token(text: &str) -> Option<&str> {
    let first = text.chars().next()?;
    let until = |stops: &dyn Fn(char) -> bool| text.find(stops).unwrap_or(text.len());
    let length = match first {
        '#' => until(&|c| c == '\n'),
        '"' | '\'' => string_length(text),
        '0'..='9' => until(&|c| !c.is_alphanumeric() && c != '.'),
        _ if first.is_alphabetic() || first == '_' => until(&|c| !c.is_alphanumeric() && c != '_'),
        _ => SWAPS
            .iter()
            .find(|(from, _)| text.starts_with(from))
            .map_or(first.len_utf8(), |(from, _)| from.len()),
    };
    Some(&text[..length])
}

fn string_length(text: &str) -> usize {
    let quote = ["\"\"\"", "'''"]
        .into_iter()
        .find(|triple| text.starts_with(triple))
        .unwrap_or(&text[..1]);
    let mut escaped = false;
    for (at, c) in text.char_indices().skip(quote.len()) {
        if !escaped && text[at..].starts_with(quote) {
            return at + quote.len();
        }
        escaped = !escaped && c == '\\';
    }
    text.len()
}

#[test]
fn each_mutant_differs_in_one_place() {
    let expected = [
        "if a <= 9: n += x",
        "if not a < 9: n += x",
        "if not a <= 10: n += x",
        "if not a <= 9: n -= x",
    ];
    assert_eq!(mutants("if not a <= 9: n += x"), expected);
}

#[test]
fn strings_comments_and_parts_of_names_are_left_alone() {
    let source = "def f(x1) -> é:\n  '''it's 1 + 1'''\n  minimum = \"a \\\" or b\", 0.5, order >> x1  # 2 < 3\n";
    assert_eq!(mutants(source), [""; 0]);
    assert_eq!(mutants("'\\\\' + 'open"), ["'\\\\' - 'open"]);
}
