/// A running FNV-1a hash. Journals keep it, so it must be the same in every process and release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{_0:016x}")]
pub(crate) struct Fingerprint(pub u64);

impl Fingerprint {
    /// How many bytes it displays as.
    pub(crate) const WIDTH: usize = 16;

    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(0xcbf2_9ce4_8422_2325).and(bytes)
    }

    pub(crate) fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().iter().fold(self.0, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        }))
    }
}
