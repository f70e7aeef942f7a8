//! Each criterion's latest verdict in full, with links to its earlier ones.

use std::collections::BTreeMap;

use harness_core::{
    Receipt,
    inspect::Line,
    journal::{Event, Record},
    receipt::Unproved,
    verify::{Evidence, Outcome},
};

use super::html::{Html, Text, put, word};

const MAX_ATTEMPTS: usize = 20;

/// The verdicts on each criterion, in order.
pub(super) struct Checks<'a>(BTreeMap<usize, Vec<(&'a Line, &'a Evidence)>>);

impl<'a> Checks<'a> {
    pub(super) fn of(journal: &'a [Record], lines: &'a [Line]) -> Self {
        let mut checks = BTreeMap::<_, Vec<_>>::new();
        for line in lines {
            if let Some(Record {
                event: Event::Checked(found),
                ..
            }) = journal.get(line.seq as usize)
            {
                checks
                    .entry(found.index)
                    .or_default()
                    .push((line, &**found));
            }
        }
        Self(checks)
    }

    pub(super) fn is_latest(&self, criterion: usize, seq: u64) -> bool {
        self.0
            .get(&criterion)
            .and_then(|attempts| attempts.last())
            .is_some_and(|(line, _)| line.seq == seq)
    }

    pub(super) fn write(&self, page: &mut Html, receipt: &Receipt) {
        if self.0.is_empty() {
            return;
        }
        put!(page, r#"<section id="evidence"><h2>Evidence</h2>"#);
        for attempts in self.0.values() {
            let Some((_, found)) = attempts.last() else {
                continue;
            };
            let stale = receipt
                .not_verified()
                .iter()
                .any(|gap| gap.name == found.name && gap.reason == Unproved::Stale);
            let outcome = if stale {
                "stale".into()
            } else {
                word(found.verdict.outcome)
            };
            put!(
                page,
                r#"<article class="card"><h3><span class="badge {outcome}">{outcome}</span> "#
            );
            put!(page, r#"{}</h3><p class="legend">"#, Text(&found.name));
            for (line, attempt) in attempts
                .iter()
                .skip(attempts.len().saturating_sub(MAX_ATTEMPTS))
            {
                let step = line.step;
                let outcome = attempt.verdict.outcome;
                let class = if outcome == Outcome::Pass {
                    "check"
                } else {
                    "failed"
                };
                let when = if step == 0 {
                    "before any work".into()
                } else {
                    format!("at step {step}")
                };
                put!(
                    page,
                    r##"<a href="#step-{step}"><i class="{class}"></i>{} {when}</a>"##,
                    word(outcome)
                );
            }
            put!(page, "</p>");
            page.whole_block("", &found.verdict.evidence);
            page.images(&found.verdict.images, &found.name);
            put!(page, "</article>");
        }
        put!(page, "</section>");
    }
}
