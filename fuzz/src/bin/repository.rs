//! Git's addresses, answers, index and settings, the names of files, and the log of a command's writes.
#![no_main]

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

#[path = "../../../harness-tools/src/secrets/detect.rs"]
mod detect;
#[path = "../../../harness-tools/src/shell/sandbox/index.rs"]
mod index;
#[path = "../../../harness-tools/src/folder/name.rs"]
mod name;
#[path = "../../../harness-tools/src/git/remote.rs"]
mod remote;
#[path = "../../../harness-tools/src/shell/sandbox/scrub.rs"]
mod scrub;

#[path = "../../../harness-tools/src/folder/authors"]
mod folder {
    mod log;

    use std::{collections::BTreeSet, path::PathBuf};

    use log::{Entry, Window};

    // These stand in for what the log needs to find its file.
    pub struct Folder(Shared);
    struct Shared {
        store: Store,
    }
    struct Store {
        dir: PathBuf,
    }

    impl Store {
        fn part(&self, name: &str) -> std::io::Result<PathBuf> {
            Ok(self.dir.join(name))
        }
    }

    fn checksum(_: &[u8]) -> String {
        String::new()
    }

    /// For each window: whether it is blind, whether it has ended, and its paths.
    fn read(log: &[u8]) -> Vec<(bool, bool, BTreeSet<String>)> {
        let facts =
            |it: Window| (it.is_blind(), it.ended.is_some(), it.touched.into_keys().chain(it.claimed).collect());
        log::windows(log, (0, 0)).into_iter().map(facts).collect()
    }

    /// A torn log loses only its tail, and is never taken for a sound one.
    pub fn check(text: &str, choices: &[u8]) {
        read(text.as_bytes());
        let state = || serde_json::from_str("\"state\"").unwrap();
        let (mut entries, mut paths) = (Vec::new(), Vec::new());
        for command in text.split(';').take(3) {
            let own = || command.split(',').take(4).map(String::from);
            let touch = |path| Entry::Touched { path, version: None, stamp: Default::default() };
            entries.extend([Entry::Began(state()), Entry::Started, Entry::Watched]);
            entries.extend(own().map(|path| if path.len() % 2 == 0 { touch(path) } else { Entry::Claimed(path) }));
            entries.extend([Entry::Stopped, Entry::Ended { to: state(), found: Vec::new() }]);
            paths.push((false, true, own().collect()));
        }
        let log: String = entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect();
        assert_eq!(read(log.as_bytes()), paths);

        let cut = choices.iter().take(2).fold(0, |cut, byte| cut << 8 | usize::from(*byte)) % log.len();
        let (torn, lost) = log.as_bytes().split_at(cut);
        let mut sound = read(&torn[..torn.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1)]);
        if !torn.ends_with(b"\n") {
            sound.last_mut().into_iter().for_each(|last| last.0 = true);
            assert!(lost.starts_with(b"\n") || read(torn) == sound, "{log:?} at {cut}");
            // The keeper adds its line to whatever is there.
            assert_eq!(read(&[torn, log::STOPPED].concat()), sound, "{log:?} at {cut}");
        }
    }
}

fn pick<'a>(from: &[&'a str], choices: &[u8], at: usize) -> &'a str {
    from[usize::from(*choices.get(at).unwrap_or(&0)) % from.len()]
}

/// Each `$` is a host, which no user's name or path displaces.
#[rustfmt::skip]
const ADDRESSES: &[&str] = &[
    "https://$/", "https://u:p@$:1/", "ssh://u@$/", "ssh://u@[$:1]/", "$:", "u@$:", "u@[$]:", "[u@$:1]:", "a::u@$:", "a::https://$/",
];

fn address(text: &str, choices: &[u8]) {
    assert!(remote::host(text).is_none_or(|host| text.contains(host) && !host.contains(['/', '@'])));
    // Git refuses a path with `://` in the short form.
    let path = format!("a{}", text.replace("://", ""));
    let address = pick(ADDRESSES, choices, 0).replace('$', "a.test") + &path;
    assert!(path.contains("://") || matches!(remote::host(&address), Some("a.test" | "a.test:1")), "{address:?}");

    let login = text.replace('/', "");
    assert_eq!(remote::without_login(&format!("https://{login}@a.test/{path}")), format!("https://a.test/{path}"));

    // What a server says comes after `remote: `, or in brackets.
    let said: String = text.lines().map(|line| format!("remote: {line}\n")).collect();
    let why = text.replace('\n', " ");
    assert_eq!(remote::refusals(&format!("{said}To a\n!\ta:b\t[remote failure] ({why})\nDone")), 0);
    assert_eq!(remote::refusals(&format!("{said}To a\n!\ta:b\t[remote rejected] ({why})\nDone")), 1);
}

/// Each `%` is a secret.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "url = https://u:%@h/", "url = HTTPS://%@h/", "proxy = socks5://u:%@h", "proxy = u:%@h:1", "a = https://h/ https://u:%@h/",
    "[url \"https://%@h/\"]", "extraHeader = a \\\n %", "[http] extraheader = %", "helper = \"!echo password=%\"",
    "//h/:_authToken=%", "_auth = \"%\"", "key=\"%\"", "a = { index = \"b\", token = \"%\" }", "\"token\" = '%'",
    "url = https://h/?private_token=%", "smtpPass = %",
];

/// Nothing around a credential keeps it in, and a file with none is left as it is.
fn settings(text: &[u8], choices: &[u8]) {
    const SECRET: &str = "hunter2-hunter2";
    let has = |text: &[u8], part: &str| String::from_utf8_lossy(text).contains(part);
    let line = pick(SETTINGS, choices, 1).replace('%', SECRET).replace('\n', pick(&["\n", "\r\n"], choices, 2));
    let file = [text, b"\n\n", line.as_bytes(), b"\n", text].concat();
    // A string of several lines could end in the middle of this one.
    let is_excused = has(text, SECRET) || has(text, "'''") || has(text, "\"\"\"");
    assert!(is_excused || !has(&scrub::without_credentials(&file), SECRET), "{:?}", String::from_utf8_lossy(&file));
    assert!(detect::secrets_in(".env", &String::from_utf8_lossy(&file), true).iter().all(|value| !value.is_empty()));
    let lowered = text.to_ascii_lowercase();
    let is_harmless =
        !["@", "token", "pass", "_auth", "extraheader", "key", "secret"].iter().any(|word| has(&lowered, word));
    assert!(scrub::without_credentials(text) == text || !is_harmless);
}

/// Marking an index gives the one that would have been written with those marks.
fn index(bytes: &[u8]) {
    let is_hidden = |path: &[u8]| path.len() % 3 == 1;
    let raw = [b"DIRC\0\0\0\x02\0\0\0", bytes].concat();
    assert!(index::mark(raw.clone(), is_hidden).is_none_or(|marked| marked.len() == raw.len()));
    let paths: Vec<_> = bytes.split(|byte| *byte == 0).take(8).filter(|path| path.len() < 0xfff).collect();
    let written = |is_marked: bool| {
        let mut index = [&b"DIRC\0\0\0\x03"[..], &(paths.len() as u32).to_be_bytes()].concat();
        for path in &paths {
            let is_extended = path.ends_with(b"x");
            let flags =
                path.len() as u16 | u16::from(is_extended) << 14 | u16::from(is_marked && is_hidden(path)) << 15;
            let mut entry = [&[7; 60][..], &flags.to_be_bytes(), if is_extended { b" \0" } else { b"" }, path].concat();
            entry.resize((entry.len() + 8) & !7, 0);
            index.extend(entry);
        }
        [index, vec![u8::from(!is_marked); 20]].concat()
    };
    assert_eq!(index::mark(written(false), is_hidden), paths.iter().any(|path| is_hidden(path)).then(|| written(true)));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bytes, choices] = harness_fuzz::fields(input);
    let text = String::from_utf8_lossy(bytes);
    let path = name::name_of(OsStr::from_bytes(bytes));
    assert_eq!(name::raw(&path).as_bytes(), bytes);
    assert_eq!(name::name_of(OsStr::from_bytes(&["é/".as_bytes(), bytes].concat())), format!("é/{path}"));
    address(&text, choices);
    settings(bytes, choices);
    index(bytes);
    folder::check(&text, choices);
});
