use std::collections::HashSet;

use crate::{
    Status,
    journal::{Event, Record},
    model::{Content, Message, Reply},
    store::Mail,
};

/// A run as a chat: the objective, people's messages, and the answer that ended each turn.
///
/// It has no calls, and no answer that a check refuted. Compaction takes nothing from it.
pub fn transcript(journal: &[Record]) -> Vec<Message> {
    let mut said = Vec::new();
    let mut ids = HashSet::new();
    let mut claim = None;
    for record in journal {
        match &record.event {
            Event::Started(start) if said.is_empty() => {
                let contract = &start.contract;
                said.push(Message::User(Content {
                    text: contract.objective.as_str().into(),
                    images: contract.images.clone(),
                }));
            }
            Event::Forked { .. } => ids.clear(),
            Event::Received { mail, .. } => {
                let is_copy = matches!(&**mail, Mail::Named(id, _) if !ids.insert(id));
                said.extend(
                    mail.message()
                        .filter(|_| !is_copy)
                        .cloned()
                        .map(Message::User),
                );
            }
            Event::Claimed { answer } => claim = Some(answer),
            Event::Ended(Status::Verified | Status::Unverified) => {
                said.extend(
                    claim
                        .take()
                        .map(|answer| Message::Assistant(Reply::text(&**answer).into())),
                );
            }
            _ => {}
        }
    }
    said
}
