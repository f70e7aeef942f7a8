//! Takes tokens and passwords out of the settings of git, npm, pip and Cargo.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Of each match, only the group stays. In git's settings, a line that ends in a backslash goes on.
static CREDENTIALS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        // A line that sets a secret anywhere, as in an inline table or a helper's script, less its section's header.
        r#"(?imx-u) ^ ( [\x20\t]* \[ [^\]=\n]* \] )?
        (?: (?: \\\r?\n | . )*? (?: token | password | smtppass | _auth | extraheader | secret-key | :key | api.?key | secret )
          | [\x20\t]* (?: key | pass ) )
        ["']? [\x20\t]* = [\x20\t]* (?: """ (?s:.*?) """ | '{3} (?s:.*?) '{3} )? (?: \\\r?\n | . )*"#,
        // A user with a password. Over HTTP a token can stand for the user, and a proxy needs no scheme.
        r#"(?ix-u) ( https?:// ) [^/\s]* @
        | ( :// | proxy [\x20\t]* = [\x20\t]* ["']? ) [^/\s:]* : (?: \\\r?\n | [^/\n] )* @"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is fixed, and a test compiles it"))
});

pub(super) fn without_credentials(settings: &[u8]) -> Vec<u8> {
    CREDENTIALS.iter().fold(settings.into(), |text, pattern| {
        pattern.replace_all(&text, b"$1$2").into()
    })
}
