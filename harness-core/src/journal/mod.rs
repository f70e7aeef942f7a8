//! A run is an append-only list of records. Everything else is a view of it.

mod event;
mod facts;
mod mail;

use serde::{Deserialize, Serialize};

pub use crate::budget::Reservation;
use crate::mask::Masker;
pub use event::Event;
pub use facts::{CallEnd, Cause, Interruption, RunOptions, Setup, SinceFork, Stage, Start};
pub use mail::Mail;

/// One entry of a run's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Its place in the journal, from 0.
    pub seq: u64,
    /// When it was made, in milliseconds since 1970.
    pub at: u64,
    /// What happened.
    pub event: Event,
}

impl Record {
    /// The record as tracers and readers see it. Only replies are stored unmasked, since providers sign them.
    pub(crate) fn masked(&self, masker: &Masker) -> Self {
        let mut record = self.clone();
        if let Event::Replied { reply, .. } = &mut record.event {
            *reply = reply.masked(masker).into();
        }
        record
    }
}

/// The time now, as records hold it.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as u64)
}
