//! Shell command lines, parsed with `brush-parser`. Rules, hooks and checks all read a line through this module.
//!
//! ```
//! use harness_tools::syntax::CommandLine;
//!
//! let line = CommandLine::parse("cd 'my app' && git push $(cat remote)");
//! let commands: Vec<_> = line.commands.iter().map(ToString::to_string).collect();
//! assert_eq!(commands, ["cd my app", "cat remote", "git push $(cat remote)"]);
//! ```

mod strict;
mod tokens;

use std::fmt;

use brush_parser::{
    ast::{
        self, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
        IoFileRedirectTarget, IoRedirect,
    },
    word::{Parameter, ParameterExpr, WordPiece, WordPieceWithSource},
};
pub use strict::strict;

/// The simple commands that a line may run, including those in subshells, loops and `$( )`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CommandLine {
    /// The commands, each after the ones that are substituted into it.
    pub commands: Vec<SimpleCommand>,
    /// The files that it reads or writes by redirection, except `/dev/null`.
    pub redirects: Vec<Word>,
    /// Whether the line may run more than `commands`. That is so after a syntax error, and with functions, `case`,
    /// `[[ ]]`, arithmetic, backticks, `${x:-y}`, very deep nesting, and forms that shells read differently.
    pub is_partial: bool,
}

/// One program with its arguments. It displays as its words, without their quotes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SimpleCommand {
    /// The variables that it sets, as `NAME=value`.
    pub assignments: Vec<Word>,
    /// The program and its arguments. There are none if the command only sets variables.
    pub words: Vec<Word>,
}

/// A word of a command.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Word {
    /// The word without its quotes. Variables and substitutions stay as they were written.
    pub text: String,
    /// What the shell may turn it into.
    pub expansion: Expansion,
}

/// What the shell may turn a word into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expansion {
    /// Exactly its text.
    #[default]
    Literal,
    /// The file names that fit the `*` in it.
    Glob,
    /// Any number of words, with any text.
    Unknown,
}

impl Word {
    pub(crate) const UNKNOWN: Self = Self {
        text: String::new(),
        expansion: Expansion::Unknown,
    };

    /// The name of the program that this word runs, without its directory.
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for SimpleCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .words
                .iter()
                .map(|word| &*word.text)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

impl CommandLine {
    /// Reads a line in the syntax of bash. What it cannot read makes the result [partial](Self::is_partial).
    pub fn parse(text: &str) -> Self {
        let mut line = Self::default();
        line.add_script(text);
        line
    }

    fn add_script(&mut self, text: &str) {
        match tokens::tokenize(text).and_then(|tokens| tokens::parse(&tokens)) {
            Some(program) => program
                .complete_commands
                .iter()
                .for_each(|list| self.add_list(list)),
            None => self.is_partial = true,
        }
    }

    fn add_list(&mut self, list: &CompoundList) {
        for command in list
            .0
            .iter()
            .flat_map(|item| &item.0)
            .flat_map(|(_, pipeline)| &pipeline.seq)
        {
            match command {
                ast::Command::Simple(command) => self.add_simple(command),
                ast::Command::Compound(command, redirects) => {
                    self.add_compound(command);
                    redirects
                        .iter()
                        .flat_map(|list| &list.0)
                        .for_each(|redirect| self.add_redirect(redirect));
                }
                _ => self.is_partial = true,
            }
        }
    }

    fn add_compound(&mut self, command: &CompoundCommand) {
        match command {
            CompoundCommand::BraceGroup(group) => self.add_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.add_list(&subshell.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.add_list(&clause.0);
                self.add_list(&clause.1.list);
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(others)
                    .for_each(|list| self.add_list(list));
            }
            CompoundCommand::ForClause(clause) => {
                // The loop sets a variable, which may be `PATH`.
                let values = clause.values.iter().flatten().map(|value| self.word(value));
                let assignments = values.chain([Word::UNKNOWN]).collect();
                self.commands.push(SimpleCommand {
                    assignments,
                    words: Vec::new(),
                });
                self.add_list(&clause.body.list);
            }
            _ => self.is_partial = true,
        }
    }

    fn add_simple(&mut self, parsed: &ast::SimpleCommand) {
        let assignments = parsed
            .prefix
            .as_ref()
            .map(|prefix| self.words(&prefix.0))
            .unwrap_or_default();
        let mut command = SimpleCommand {
            assignments,
            words: Vec::new(),
        };
        command
            .words
            .extend(parsed.word_or_name.as_ref().map(|name| self.word(name)));
        let suffix = parsed.suffix.as_ref().map_or(&[][..], |suffix| &suffix.0);
        command.words.extend(self.words(suffix));
        // A POSIX shell reads `a &>log b` as two commands, and `time -v b` as a call of the program `time`.
        let mut after_redirect = suffix
            .iter()
            .skip_while(|item| !matches!(item, Item::IoRedirect(IoRedirect::OutputAndError(..))));
        self.is_partial |= after_redirect.any(|item| !matches!(item, Item::IoRedirect(_)))
            || command
                .words
                .first()
                .is_some_and(|it| it.expansion != Expansion::Literal || it.text.starts_with('-'));
        self.commands.push(command);
    }

    fn words(&mut self, items: &[Item]) -> Vec<Word> {
        let mut words = Vec::new();
        for item in items {
            match item {
                Item::Word(word) | Item::AssignmentWord(_, word) => words.push(self.word(word)),
                Item::IoRedirect(redirect) => self.add_redirect(redirect),
                Item::ProcessSubstitution(_, subshell) => {
                    self.add_list(&subshell.list);
                    words.push(Word::UNKNOWN);
                }
            }
        }
        words
    }

    fn add_redirect(&mut self, redirect: &IoRedirect) {
        use IoFileRedirectTarget::{Duplicate, Fd, Filename, ProcessSubstitution};
        match redirect {
            IoRedirect::File(.., Fd(_)) => {}
            IoRedirect::File(.., Duplicate(to))
                if to.value == "-" || to.value.parse::<u8>().is_ok() => {}
            IoRedirect::File(.., Duplicate(_)) => self.is_partial = true,
            IoRedirect::File(.., ProcessSubstitution(_, subshell)) => self.add_list(&subshell.list),
            IoRedirect::File(.., Filename(file)) | IoRedirect::OutputAndError(file, _) => {
                let file = self.word(file);
                self.redirects
                    .extend(Some(file).filter(|file| file.text != "/dev/null"));
            }
            IoRedirect::HereString(_, text) => drop(self.word(text)),
            IoRedirect::HereDocument(_, document) => {
                let body = &document.doc.value;
                let end = brush_parser::unquote_str(&document.here_end.value);
                let has_code = ["$(", "${", "$[", "`", "\\\n"]
                    .iter()
                    .any(|sign| body.contains(sign));
                // Inside `$( )`, bash also ends the document at `END)`.
                let may_end_early = body
                    .lines()
                    .any(|line| line.starts_with(&end) && line.contains(')'));
                let has_plain_end = end
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-.".contains(c));
                self.is_partial |=
                    (document.requires_expansion && has_code) || may_end_early || !has_plain_end;
            }
        }
    }

    fn word(&mut self, parsed: &ast::Word) -> Word {
        let mut word = Word::default();
        match tokens::pieces(&parsed.value) {
            Some(pieces) => self.add_pieces(&mut word, &parsed.value, &pieces, false),
            None => self.is_partial = true,
        }
        word
    }

    fn add_pieces(
        &mut self,
        word: &mut Word,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
    ) {
        for WordPieceWithSource {
            piece,
            start_index,
            end_index,
        } in pieces
        {
            let written = &source[*start_index..*end_index];
            // The parser takes an expansion that it cannot read for a plain `$` and some text.
            self.is_partial |=
                written.ends_with('$') && source[*end_index..].starts_with(['(', '{', '[', '\'']);
            match piece {
                WordPiece::DoubleQuotedSequence(inner) => {
                    self.add_pieces(word, source, inner, true)
                }
                WordPiece::SingleQuotedText(text) => word.text += text,
                WordPiece::EscapeSequence(text) => word.text += &text[1..],
                WordPiece::Text(text) => {
                    word.text += text;
                    if !is_quoted && text.contains(['?', '[', '{']) && !matches!(source, "[" | "{}")
                    {
                        word.expansion = Expansion::Unknown;
                    } else if !is_quoted && text.contains('*') {
                        word.expansion = word.expansion.max(Expansion::Glob);
                    }
                }
                expansion => {
                    word.text += written;
                    word.expansion = Expansion::Unknown;
                    match expansion {
                        // With the brackets, it fails to parse if the closing one was really in a comment.
                        WordPiece::CommandSubstitution(script) => {
                            self.add_script(&format!("({script})"))
                        }
                        WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                            parameter:
                                Parameter::Named(_) | Parameter::Positional(_) | Parameter::Special(_),
                            indirect: false,
                        }) => {}
                        _ => self.is_partial = true,
                    }
                }
            }
        }
    }
}
