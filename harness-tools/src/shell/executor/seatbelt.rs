//! Confines a command on macOS, with `sandbox-exec` and a profile that is made from its scope.

use std::{ffi::OsString, io, process::Command};

use super::{Access, Executor, Scope};

/// In a profile the last rule that matches decides, but only among rules that name an operation alike.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read-metadata)
(allow file-read-data file-read-xattr
  (literal "/") (subpath "/System/Library") (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Apple") (subpath "/Library/Developer") (subpath "/Library/Frameworks") (subpath "/Library/Java")
  (subpath "/Applications/Xcode.app") (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone")
  (subpath "/private/var/select") (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))
(allow file-read-data file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/tty")
  (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"#;

/// Seatbelt cannot tell a command's servers from the machine's, so without this it has no loopback either.
const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip "*:*"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent"))
"#;

/// Where tools would otherwise write in the home directory.
const CACHES: [&str; 5] = [
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "npm_config_cache",
    "GOCACHE",
];

pub(in crate::shell) struct Seatbelt;

impl Executor for Seatbelt {
    fn name(&self) -> String {
        "Seatbelt".into()
    }

    fn shell(&self, scope: &Scope) -> io::Result<Command> {
        let mut profile = BASE.to_owned();
        if scope.network() {
            profile += NETWORK;
        }
        // Not the one on `PATH`, which a command might have replaced.
        let mut command = Command::new("/usr/bin/sandbox-exec");
        // The root is closed by default, and a rule for it would undo those above.
        let paths = scope.paths().filter(|(path, _)| path.parent().is_some());
        for (index, (path, access)) in paths.enumerate() {
            // A path is a parameter, so that no file's name can add to the profile.
            let mut definition = OsString::from(format!("P{index}="));
            definition.push(path);
            command.arg("-D").arg(definition);
            profile += &rules(&format!("(param \"P{index}\")"), access);
        }
        command.args(["-p", &profile, "/bin/sh"]);
        command
            .current_dir(scope.workspace())
            .env("TMPDIR", scope.temporary());
        command.envs(CACHES.map(|name| (name, scope.temporary().join(name.to_lowercase()))));
        Ok(command)
    }

    fn enforces_paths(&self) -> bool {
        true
    }
}

fn rules(path: &str, access: Access) -> String {
    let verb = |is_allowed| if is_allowed { "allow" } else { "deny" };
    let read = verb(access != Access::None);
    let write = verb(access == Access::Write);
    let mut rules = format!("({read} file-read-data file-read-xattr (subpath {path}))\n");
    rules += &format!("({write} file-write* (subpath {path}))\n");
    rules += &format!("({write} network-bind network-inbound network-outbound (subpath {path}))\n");
    // If it could be moved, the rules for it and for what is in it would no longer match.
    rules + &format!("(deny file-write-unlink (literal {path}))\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definitions of the parameters, and the profile.
    fn made(network: bool, paths: &[(&str, Access)]) -> (Vec<String>, String) {
        let scope = Scope {
            workspace: "/work".into(),
            temporary: "/scratch".into(),
            network,
            paths: paths
                .iter()
                .map(|(path, access)| (path.into(), *access))
                .collect(),
        };
        let command = Seatbelt.shell(&scope).unwrap();
        let words: Vec<_> = command
            .get_args()
            .map(|word| word.to_str().unwrap())
            .collect();
        let after = |flag| {
            words
                .chunks_exact(2)
                .filter(move |pair| pair[0] == flag)
                .map(|pair| pair[1].to_owned())
        };
        (after("-D").collect(), after("-p").collect())
    }

    #[test]
    fn a_files_name_never_becomes_part_of_the_profile() {
        let name = "/work/\"))\n(allow default)\n;";
        let (parameters, profile) = made(false, &[(name, Access::None)]);
        assert_eq!(parameters, [format!("P0={name}")]);
        assert_eq!(profile, made(false, &[("/work/plain", Access::None)]).1);
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }

    #[test]
    fn a_hole_is_closed_after_its_tree_is_opened_and_neither_can_move() {
        let paths = [
            ("/", Access::None),
            ("/work", Access::Write),
            ("/work/.env", Access::None),
            ("/work/.git", Access::Read),
        ];
        let (parameters, profile) = made(false, &paths);
        assert_eq!(parameters, ["P0=/work", "P1=/work/.env", "P2=/work/.git"]);
        let order = [
            "(deny default)",
            r#"(allow file-write* (subpath (param "P0")))"#,
            r#"(deny file-write-unlink (literal (param "P0")))"#,
            r#"(deny file-read-data file-read-xattr (subpath (param "P1")))"#,
            r#"(deny file-write* (subpath (param "P1")))"#,
            r#"(allow file-read-data file-read-xattr (subpath (param "P2")))"#,
            r#"(deny file-write* (subpath (param "P2")))"#,
        ];
        assert!(
            order
                .map(|rule| profile.find(rule).expect(rule))
                .is_sorted()
        );
    }

    #[test]
    fn no_address_is_allowed_without_the_network() {
        assert!(!made(false, &[("/work", Access::Write)]).1.contains(" ip "));
        assert!(
            made(true, &[])
                .1
                .contains(r#"(allow network-outbound (remote ip "*:*"))"#)
        );
    }
}
