//! `audit`: what runs spent, how they failed, and what would prevent it.

use harness_core::{Result, audit::Audit, json, store::Query};

use crate::App;

impl App {
    pub async fn audit(&self, limit: Option<usize>, accept: Option<String>) -> Result<u8> {
        let audit = Audit::of(
            &self.project.records()?,
            limit.into_iter().fold(Query::default(), Query::limit),
        )
        .await?;
        let proposals = self.project.proposals(&audit)?;
        let flags = limit
            .map(|limit| format!(" --limit {limit}"))
            .unwrap_or_default();
        let command = format!("{} audit{flags}", self.console.program());
        if let Some(id) = accept {
            let Some(proposal) = proposals.iter().find(|proposal| proposal.id == id) else {
                bail!(
                    "there is no proposal `{id}`: it was accepted, or has changed with the runs or files. \
                     To look again:\n  {command}"
                );
            };
            self.project.accept(proposal)?;
            return self.console.result(
                json!({"accepted": proposal}),
                format!("{proposal}\nAccepted."),
            );
        }
        let mut text = audit.to_string();
        for proposal in &proposals {
            text += &format!(
                "\n{proposal}To accept it:\n  {command} --accept {}\n",
                proposal.id
            );
        }
        if self.project.settings.rules.0.is_none() && !audit.findings.is_empty() {
            text += "\nNo lesson is proposed while `rules` is off.";
        }
        let value =
            json!({"audit": audit, "cache_hits": audit.cache_hits(), "proposals": proposals});
        self.console.result(value, text)
    }
}
