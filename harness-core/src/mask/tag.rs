//! What tells one secret's placeholder from another's.
//!
//! A hash of a password would let its reader test guesses. So only a random key's tag is made from its value, and any
//! other's from its position in the list that it came in.

use super::{MASK, shapes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tag(u32);

impl Tag {
    /// FNV-1a, which is the same in every process and release, folded to six hex digits.
    pub(super) fn of(text: &str) -> Self {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
        Self((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32)
    }

    /// The tag of a value that nobody could guess.
    pub(super) fn of_key(value: &str) -> Option<Self> {
        let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let changes = value
            .as_bytes()
            .windows(2)
            .filter(|pair| kind(&pair[0]) != kind(&pair[1]))
            .count();
        let is_random = value.len() >= 24 && changes >= 12;
        (is_random || shapes::find(value).first() == Some(&(0..value.len())))
            .then(|| Self::of(value))
    }

    /// A tag for a part or a form of this secret.
    pub(super) fn and(self, detail: impl std::fmt::Debug) -> Self {
        Self::of(&format!("{} {detail:?}", self.0))
    }

    pub(super) fn placeholder(self) -> String {
        format!("{MASK}[{:06x}]", self.0)
    }
}
