//! Puts messages and answers to the guards.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::Value;

use super::{
    Shared,
    session::Session,
    supervise::{Interrupted, panic_message},
};
use crate::{
    Context, Error, Guard, Guarded, Prompt, Result, Screening, error::explain, journal::Mail,
    state::Phase,
};

const GUARD_TIMEOUT: Duration = Duration::from_secs(30);

impl Shared {
    /// Whether the model's text must stay off the stream until a guard has cleared it.
    pub(crate) fn guards_answers(&self) -> bool {
        !self.ext.answer_guards.is_empty()
    }

    /// The masked text as the guards leave it.
    async fn screen(
        &self,
        guards: &[Arc<dyn Guard>],
        text: &str,
        caller: &Value,
        cx: Option<&Context>,
    ) -> Result<String> {
        let mut text = self.masker.text(text).into_owned();
        for guard in guards {
            let guarded = Guarded {
                text: &text,
                caller,
                cx,
            };
            let outcome = tokio::time::timeout(
                GUARD_TIMEOUT,
                AssertUnwindSafe(guard.screen(&guarded)).catch_unwind(),
            );
            let failure = match outcome.await {
                Ok(Ok(Ok(Screening::Pass))) => continue,
                Ok(Ok(Ok(Screening::Rewrite(new)))) => {
                    text = self.masker.text(&new).into_owned();
                    continue;
                }
                Ok(Ok(Ok(Screening::Block(why)))) => {
                    return Err(Error::Blocked(self.masker.text(&why).into_owned()));
                }
                Ok(Ok(Err(error))) => format!("failed: {}", explain(&*error)),
                Ok(Err(panic)) => panic_message(panic).describe(GUARD_TIMEOUT),
                Err(_) => Interrupted::Timeout.describe(GUARD_TIMEOUT),
            };
            return Err(Error::Environment(format!(
                "a guard {}",
                self.masker.text(&failure)
            )));
        }
        Ok(text)
    }

    pub(crate) async fn screen_message(&self, text: &mut String, caller: &Value) -> Result<()> {
        if !self.ext.message_guards.is_empty() {
            *text = Box::pin(self.screen(&self.ext.message_guards, text, caller, None)).await?;
        }
        Ok(())
    }

    /// The mail as it may be stored: masked, and as the guards leave it.
    pub(crate) async fn screen_mail(&self, mail: Mail, caller: &Value) -> Result<Mail> {
        let mut mail = mail.masked(&self.masker);
        if let Some(mut text) = mail.text().map(String::from) {
            self.screen_message(&mut text, caller).await?;
            mail.set_text(text);
        }
        Ok(mail)
    }
}

impl Session {
    /// Classifies a reply with no call once the guards have cleared its text.
    pub(super) async fn screen_reply(self: &Arc<Self>) -> Result<()> {
        let (Phase::Replied(reply), start) =
            self.read(|state| (state.phase.clone(), state.start.clone()))
        else {
            return Ok(());
        };
        let cx = Context::new(self);
        let text = reply.joined_text();
        let screened = self.shared.screen(
            &self.shared.ext.answer_guards,
            text.trim(),
            &start.caller,
            Some(&cx),
        );
        match self.supervise(Duration::MAX, screened).await {
            Ok(Ok(text)) => self.record(self.classify_reply(Some(&text))),
            Ok(Err(Error::Blocked(why))) => self.record(self.feedback(Prompt::AnswerBlocked, &why)),
            // A guard whose model met one of the run's limits has stopped the run, and that is no error.
            Ok(Err(error)) if !self.is_stopping() => return Err(error),
            _ => {}
        }
        Ok(())
    }
}
