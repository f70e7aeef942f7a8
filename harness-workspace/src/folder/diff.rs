//! Changes as a unified diff, in git's format.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use harness_core::workspace::Change;

use super::{
    Folder,
    disk::os_path,
    is_credential, paths,
    store::Objects,
    tree::{KIND, LINK, Version},
};
use crate::diff::hunks;

impl Folder {
    /// What `changes` come to, as a unified diff to read. Binary, huge and credential files are only named.
    ///
    /// It holds the files' own text: mask it before it is stored or shown.
    pub async fn diff(&self, changes: &[Change]) -> io::Result<String> {
        self.render(changes, false)
            .await
            .map(|diff| String::from_utf8_lossy(&diff).into_owned())
    }

    /// What `changes` come to, as a patch that `git apply` takes, with binary files, links and the executable bit.
    /// Credential files are only named.
    pub async fn patch(&self, changes: &[Change]) -> io::Result<Vec<u8>> {
        self.render(changes, true).await
    }

    /// Writes each changed file as it was into `dir/before/`, and as it became into `dir/after/`, to merge by hand.
    /// A link becomes a file that holds its target. Only their owner can read the copies.
    pub async fn export(&self, changes: &[Change], dir: impl Into<PathBuf>) -> io::Result<()> {
        let changes = self.net(changes).await?;
        let dir = dir.into();
        self.blocking(move |folder| {
            let objects = folder.0.store.open()?;
            for change in &changes {
                paths::check(&change.path)?;
                for (side, version) in ["before", "after"].iter().zip(Version::sides(change)?) {
                    let Some(version) = version else { continue };
                    objects.export(&version.hash, &dir.join(side).join(os_path(&change.path)))?;
                }
            }
            Ok(())
        })
        .await
    }

    async fn net(&self, changes: &[Change]) -> io::Result<Vec<Change>> {
        self.imported(&Change::net(
            changes.iter().filter(|change| !change.is_folder()),
        ))
        .await
    }

    async fn render(&self, changes: &[Change], exact: bool) -> io::Result<Vec<u8>> {
        let changes = self.net(changes).await?;
        self.blocking(move |folder| {
            let objects = folder.0.store.open()?;
            let mut out = Vec::new();
            let (secret, open): (Vec<_>, Vec<_>) = changes
                .iter()
                .partition(|change| is_credential(&change.path));
            for change in secret {
                writeln!(
                    out,
                    "# {} changed, and is left out because it may hold credentials",
                    quoted("", &change.path)
                )?;
            }
            for change in open {
                let sides = match Version::sides(change)? {
                    // Git has no way to turn a file into a link but to remove one and add the other.
                    [Some(old), Some(new)] if old.mode & KIND != new.mode & KIND => {
                        vec![[Some(old), None], [None, Some(new)]]
                    }
                    sides => vec![sides],
                };
                sides
                    .into_iter()
                    .try_for_each(|sides| file(&objects, &change.path, sides, exact, &mut out))?;
            }
            Ok(out)
        })
        .await
    }
}

fn file(
    objects: &Objects,
    path: &str,
    sides: [Option<Version>; 2],
    exact: bool,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let mode = |version: Version| match version.mode {
        LINK => "120000",
        mode if mode & 0o100 != 0 => "100755",
        _ => "100644",
    };
    let modes = match sides.map(|side| side.map(mode)) {
        [None, Some(new)] => format!("new file mode {new}\n"),
        [Some(old), None] => format!("deleted file mode {old}\n"),
        [Some(old), Some(new)] if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let read = |side: Option<Version>| match side {
        Some(version) if exact => objects.read(&version.hash).map(Some),
        Some(version) => objects.text(&version.hash),
        None => Ok(Some(Vec::new())),
    };
    let a = quoted("a/", path);
    let b = quoted("b/", path);
    let label =
        |side: Option<Version>, name: &str| side.map_or("/dev/null".into(), |_| name.to_owned());
    let from = label(sides[0], &a);
    let to = label(sides[1], &b);
    let body = match (read(sides[0])?, read(sides[1])?) {
        _ if sides[0].map(|old| old.hash) == sides[1].map(|new| new.hash) => Vec::new(),
        (Some(old), Some(new)) if old == new => Vec::new(),
        (Some(old), Some(new)) => {
            // A tab marks the end of a name that has spaces in it.
            let end = if path.contains(' ') { "\t" } else { "" };
            [
                format!("--- {from}{end}\n+++ {to}{end}\n").into_bytes(),
                hunks(&old, &new),
            ]
            .concat()
        }
        _ => format!("Binary files {from} and {to} differ\n").into_bytes(),
    };
    if !modes.is_empty() || !body.is_empty() {
        write!(out, "diff --git {a} {b}\n{modes}")?;
    }
    out.write_all(&body)
}

fn quoted(prefix: &str, path: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return format!("{prefix}{path}");
    }
    let escape = |&byte: &u8| {
        if is_plain(byte) {
            char::from(byte).into()
        } else {
            format!("\\{byte:03o}")
        }
    };
    format!(
        "\"{prefix}{}\"",
        os_path(path)
            .as_encoded_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
}
