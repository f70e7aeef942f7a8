//! The calls into `brush-parser`, which refuse the input that it cannot safely be given.
//!
//! The parser recurses and backtracks without bounds, so deep nesting would overflow the stack or take exponential time.

use brush_parser::{ParserOptions, SourceInfo, Token, ast::Program, word::WordPieceWithSource};

const MAX_NESTING: usize = 64;
/// The limit for the forms on which the parser backtracks.
const MAX_BACKTRACKING: usize = 10;

const OPTIONS: ParserOptions = ParserOptions {
    enable_extended_globbing: false,
    posix_mode: false,
    sh_mode: false,
    tilde_expansion: false,
};

pub(super) fn tokenize(text: &str) -> Option<Vec<Token>> {
    let expansions = text
        .matches("$(")
        .chain(text.matches("${"))
        .chain(text.matches("$["))
        .count();
    if expansions > MAX_NESTING || has_odd_delimiter(text, expansions > 0) {
        return None;
    }
    let tokens = brush_parser::uncached_tokenize_str(text, &OPTIONS.tokenizer_options()).ok()?;
    // In `<(a)#b`, bash sees one word where the parser sees a comment.
    let chars: Vec<_> = text.chars().collect();
    let is_misread = |token: &Token| {
        token.to_str() == ")" && chars.get(token.location().end.index) == Some(&'#')
    };
    (!tokens.iter().any(is_misread)).then_some(tokens)
}

/// The tokenizer never returns from a here-document whose delimiter it takes to be empty. That happens with `<<''`,
/// and where the delimiter runs into an expansion, as in `<<$( )`.
fn has_odd_delimiter(text: &str, has_expansions: bool) -> bool {
    let text = text
        .replace(r"\\", "x")
        .replace(r"\<", "x")
        .replace("\\\n", "")
        .replace("<<<", ";");
    text.split("<<").skip(1).any(|rest| {
        let rest = rest.strip_prefix('-').unwrap_or(rest);
        let word = rest
            .strip_prefix(' ')
            .unwrap_or(rest)
            .split(|c| " \t\n;&|<>()".contains(c))
            .next()
            .unwrap_or("");
        let name = brush_parser::unquote_str(word);
        let is_plain = !name.contains(['$', '`', '}', ']'])
            && ["", "'", "\""]
                .iter()
                .any(|q| word == format!("{q}{name}{q}"));
        let line = rest.lines().next().unwrap_or_default();
        let may_nest = has_expansions || line.contains("<(") || line.contains(">(");
        name.trim().is_empty() || (may_nest && !(is_plain && is_self_contained(line)))
    })
}

/// Whether the rest of a here-document's line has no bracket and no open quote. Otherwise bash and the parser may
/// disagree on where the document starts.
fn is_self_contained(line: &str) -> bool {
    !line.contains(['(', ')'])
        && brush_parser::uncached_tokenize_str(line, &OPTIONS.tokenizer_options()).is_ok()
}

pub(super) fn parse(tokens: &[Token]) -> Option<Program> {
    let count = |any: &[&str]| {
        tokens
            .iter()
            .filter(|token| any.contains(&token.to_str()))
            .count()
    };
    // The parser panics on a file descriptor that does not fit 32 bits.
    let is_huge = |text: &str| text.len() > 9 && text.bytes().all(|byte| byte.is_ascii_digit());
    if count(&["(", "case"]) > MAX_BACKTRACKING
        || count(&["{", "if", "do", "while", "until", "!"]) > MAX_NESTING
        || tokens
            .windows(2)
            .any(|pair| is_huge(pair[0].to_str()) && pair[1].to_str().starts_with(['<', '>']))
    {
        return None;
    }
    brush_parser::parse_tokens(&tokens.to_vec(), &OPTIONS, &SourceInfo::default()).ok()
}

pub(super) fn pieces(word: &str) -> Option<Vec<WordPieceWithSource>> {
    let may_nest = word.contains("$(") || word.contains("${");
    if may_nest && word.matches(['(', '{', '[']).count() > MAX_BACKTRACKING {
        return None;
    }
    brush_parser::word::parse(word, &OPTIONS).ok()
}
