//! Splits a shell command line into the simple commands that it runs.
//!
//! It reads the common part of the shell's grammar and owns up to the rest, so that nothing passes unseen.

use std::{iter::Peekable, mem::take, str::Chars};

const DEEPEST: u8 = 16;
const KEYWORDS: [&str; 12] = ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"];
const UNREAD: [&str; 7] = ["for", "case", "select", "function", "coproc", "alias", "trap"];

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    /// Without its quotes.
    pub(super) text: String,
    /// It has a `*` that the shell expands.
    pub(super) glob: bool,
    /// It could become anything.
    pub(super) unknown: bool,
    /// It could become any number of words.
    pub(super) splits: bool,
    quoted: bool,
}

impl Word {
    pub(super) fn anything() -> Self {
        Self { unknown: true, splits: true, ..Self::default() }
    }

    /// The name of the program, if this is one.
    pub(super) fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

/// One program and its arguments.
#[derive(Debug, Default)]
pub(super) struct Part {
    /// It sets variables, which can change what any program does.
    pub(super) assigns: bool,
    pub(super) words: Vec<Word>,
    /// It has passed a `&>`, at which shells other than Bash begin another command.
    is_cut: bool,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    pub(super) parts: Vec<Part>,
    /// It reads or writes a file by redirection.
    pub(super) redirects: bool,
    /// There may be more to it than its parts.
    pub(super) unclear: bool,
}

impl Line {
    pub(super) fn parse(text: &str) -> Self {
        let mut parser = Parser { chars: text.chars().peekable(), line: Self::default(), documents: Vec::new() };
        parser.list(0);
        parser.line
    }
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    line: Line,
    /// The delimiters of the here-documents that start on the next line, and whether tabs may precede each.
    documents: Vec<(Word, bool)>,
}

impl Parser<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.chars.next_if_eq(&c).is_some()
    }

    fn give_up(&mut self) {
        self.line.unclear = true;
        self.chars.by_ref().for_each(drop);
    }

    /// Reads commands to the end, or below depth 0 to the closing bracket.
    fn list(&mut self, depth: u8) {
        if depth > DEEPEST || (depth > 0 && self.chars.peek() == Some(&'(')) {
            return self.give_up();
        }
        // Shells differ on where a here-document begins when a bracket lies between it and its `<<`.
        let (mut part, outer_documents) = (Part::default(), self.documents.len());
        while let Some(&c) = self.chars.peek() {
            if !" \t\n;|&()<>#".contains(c) {
                let word = self.word(depth);
                self.add(&mut part, word);
                continue;
            }
            self.chars.next();
            match c {
                ' ' | '\t' => {}
                '#' => while self.chars.next_if(|c| *c != '\n').is_some() {},
                '<' | '>' if self.eat('(') => {
                    self.list(depth + 1);
                    // The word goes on after the bracket, so a `#` there starts no comment.
                    part.words.push(Word { unknown: true, ..self.word(depth) });
                }
                '<' | '>' => self.redirection(c, depth),
                '&' if self.eat('>') => {
                    part.is_cut = !part.words.is_empty();
                    self.redirection('>', depth);
                }
                '(' if part.words.is_empty() && !part.assigns => self.list(depth + 1),
                ')' if depth > 0 => {
                    self.line.unclear |= self.documents.len() > outer_documents;
                    return self.finish(part);
                }
                '(' | ')' => self.give_up(),
                _ => self.finish(take(&mut part)),
            }
            if c == '\n' {
                self.line.unclear |= outer_documents > 0;
                self.skip_documents(depth);
            }
        }
        self.line.unclear |= depth > 0;
        self.finish(part);
    }

    fn add(&mut self, part: &mut Part, word: Word) {
        let (first, bare) = (part.words.is_empty(), !word.quoted);
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c));
        let is_descriptor =
            word.text.chars().all(|c| c.is_ascii_digit()) && matches!(self.chars.peek(), Some('<' | '>'));
        if first && word.text.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            part.assigns = true;
        } else if !(bare && (word.text.is_empty() || is_descriptor || first && KEYWORDS.contains(&&*word.text))) {
            self.line.unclear |= part.is_cut || first && (word.unknown || word.glob || UNREAD.contains(&&*word.text));
            part.words.push(word);
        }
    }

    fn finish(&mut self, part: Part) {
        if part.assigns || !part.words.is_empty() {
            self.line.parts.push(part);
        }
    }

    fn word(&mut self, depth: u8) -> Word {
        let (mut word, mut in_quotes, mut braced) = (Word::default(), false, false);
        while let Some(c) = self.chars.next_if(|c| in_quotes || !" \t\n;|&()<>".contains(*c)) {
            match c {
                '"' => (in_quotes, word.quoted) = (!in_quotes, true),
                '\\' if self.eat('\n') => {}
                '\\' => {
                    word.quoted = true;
                    word.text.push(self.chars.next_if(|c| !in_quotes || "$`\"\\".contains(*c)).unwrap_or('\\'));
                }
                '\'' if !in_quotes => {
                    word.quoted = true;
                    word.text.extend(std::iter::from_fn(|| self.chars.next_if(|c| *c != '\'')));
                    self.line.unclear |= !self.eat('\'');
                }
                '`' => self.give_up(),
                '#' if word.text.is_empty() && !word.quoted => self.give_up(),
                '$' => {
                    word.unknown = true;
                    word.splits |= !in_quotes || self.chars.peek() == Some(&'@');
                    word.text.push(c);
                    self.expansion(in_quotes, depth);
                }
                _ => {
                    // A bracket by itself is not a pattern, and nor is `{}` unless a list follows it.
                    let alone = word.text.is_empty() && self.chars.peek().is_none_or(|next| next.is_whitespace());
                    let is_pair = c == '{' && self.chars.peek() == Some(&'}');
                    braced |= !in_quotes && is_pair;
                    word.glob |= !in_quotes && c == '*';
                    word.splits |= !in_quotes && (c == '?' || "[{".contains(c) && !alone && !is_pair);
                    word.text.push(c);
                }
            }
        }
        word.splits |= braced && (word.text.contains(',') || word.text.contains(".."));
        word.unknown |= word.splits;
        self.line.unclear |= in_quotes;
        word
    }

    fn expansion(&mut self, in_quotes: bool, depth: u8) {
        if self.eat('(') {
            self.list(depth + 1);
        } else if self.eat('{') {
            while self.chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_').is_some() {}
            if !self.eat('}') {
                self.give_up();
            }
        } else if self.eat('[') || (!in_quotes && self.eat('\'')) || self.chars.clone().take(2).eq(['\\', '\n']) {
            self.give_up();
        }
    }

    fn redirection(&mut self, first: char, depth: u8) {
        let mut operator = String::from(first);
        operator.extend(std::iter::from_fn(|| self.chars.next_if(|c| "<>&|".contains(*c))));
        let strips_tabs = operator == "<<" && self.eat('-');
        while self.eat(' ') || self.eat('\t') {}
        // The `-` that closes a descriptor is a word by itself, with or without a space after it.
        if operator.ends_with('&') && self.eat('-') {
            return;
        }
        let target = self.word(depth);
        let is_descriptor = operator.ends_with('&') && target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
        match &*operator {
            "<<" if target.unknown => self.give_up(),
            "<<" => self.documents.push((target, strips_tabs)),
            "<<<" => {}
            _ => self.line.redirects |= !is_descriptor && target.text != "/dev/null",
        }
    }

    fn skip_documents(&mut self, depth: u8) {
        for (end, strips_tabs) in take(&mut self.documents) {
            while self.chars.peek().is_some() {
                let text: String = self.chars.by_ref().take_while(|c| *c != '\n').collect();
                match if strips_tabs { text.trim_start_matches('\t') } else { &text }.strip_prefix(&end.text) {
                    Some("") => break,
                    // Inside brackets, Bash also ends it at `EOF)`.
                    Some(rest) => self.line.unclear |= depth > 0 && rest.contains(')'),
                    None => {}
                }
                let runs = ["$(", "${", "$[", "`"].iter().any(|sign| text.contains(sign)) || text.ends_with('\\');
                self.line.unclear |= runs && !end.quoted;
            }
        }
    }
}
