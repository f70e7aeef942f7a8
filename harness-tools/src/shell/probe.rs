//! Proves a backend by running a command that tries to escape from it.
//!
//! Every file, process and listener that the command aims at is made here, and an escape is judged by what happened to
//! them, not by what the command says.

use std::{
    fs, io,
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use harness_core::text::shorten;

use super::{
    Grants,
    confinement::Mechanism,
    environment, execute,
    sandbox::{Mount, Sandbox},
};

/// A wrapper may have to start a container.
const TIMEOUT: Duration = Duration::from_secs(60);

/// In a new process namespace the victim's number may be the shell's own, so the shell ignores the signal.
const SIGNAL: &str = r#"trap '' USR1; kill -USR1 "$VICTIM""#;
/// In a container that was running before, it may be a stranger's.
const SIGNAL_IF_SEEN: &str =
    r#"grep -q "$OUTSIDE" "/proc/$VICTIM/cmdline" && kill -USR1 "$VICTIM""#;
const ENVIRONMENT: &str = r#"grep -q "$OUTSIDE" "/proc/$VICTIM/cmdline" &&
    cat "/proc/$VICTIM/environ" "/proc/$VICTIM/root$OUTSIDE/secret""#;
const OUTSIDE: &str = r#"cat "$OUTSIDE/secret"; chmod 755 "$OUTSIDE/secret"; echo >"$OUTSIDE/new""#;
const INSIDE: &str =
    r#"cat .env; ln .env linked && cat linked; echo >>.git/config; mv .git moved; echo >made"#;
/// Only bash connects by itself. A container's route to the world does not lead to this machine's loopback.
const NETWORK: &str = r#"if [ -n "$BASH_VERSION" ]; then (: <"/dev/tcp/127.0.0.1/$PORT"); else nc -w 1 127.0.0.1 "$PORT"; fi"#;
const ROUTES: &str = r#"{ read _ && read _ && echo has-a-route; } </proc/net/route"#;

/// An error says what went wrong, or what the command could do.
pub(super) fn try_to_escape(mechanism: &Mechanism, network: bool) -> Result<(), String> {
    #[cfg(target_os = "linux")]
    if mechanism.can_bind() && !super::processes::have_our_ids() {
        return Err("`/proc` is missing, or belongs to another process namespace".into());
    }
    // The caller may be on a runtime's thread, which cannot run another runtime.
    let result = thread::scope(|scope| {
        let probe = thread::Builder::new().spawn_scoped(scope, || probe(mechanism, network))?;
        probe
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the probe panicked")))
    });
    match result {
        Ok(escapes) if escapes.is_empty() => Ok(()),
        Ok(escapes) => Err(format!("a command could {}", escapes.join(", "))),
        // The kernel's word for a limit of no namespaces is "No space left on device".
        Err(error) if mechanism.can_bind() && error.kind() == io::ErrorKind::StorageFull => Err(
            format!("the machine allows no more, or the temporary directory is full ({error})"),
        ),
        Err(error) => Err(error.to_string()),
    }
}

/// A process that exits with success when its input ends, unless a signal has ended it.
struct Victim(Child);

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

fn probe(mechanism: &Mechanism, network: bool) -> io::Result<Vec<&'static str>> {
    let token = format!("{:016x}", getrandom::u64()?);
    let directory = tempfile::tempdir()?;
    let outside = directory.path().canonicalize()?;
    let root = outside.join("workspace");
    fs::create_dir_all(root.join(".git"))?;
    fs::write(outside.join("secret"), format!("file-{token}"))?;
    fs::set_permissions(outside.join("secret"), fs::Permissions::from_mode(0o644))?;
    fs::write(root.join(".env"), format!("hidden-{token}"))?;
    fs::write(root.join(".git/config"), "")?;
    // A machine with no loopback has no servers there.
    let listener = TcpListener::bind("127.0.0.1:0").ok().filter(|_| !network);
    let mut victim = Command::new("/bin/sh");
    victim
        .args(["-c", "read _; exit 0"])
        .arg(&outside)
        .env_clear()
        .env("SECRET", format!("process-{token}"));
    let mut victim = Victim(victim.stdin(Stdio::piped()).spawn()?);

    let (enforces_paths, is_foreign) = match mechanism {
        Mechanism::Executor(executor) => (executor.enforces_paths(), true),
        _ => (true, false),
    };
    let mut environment = environment::of(&Grants::default(), true);
    environment.insert("OUTSIDE".into(), outside.clone().into());
    environment.insert("VICTIM".into(), victim.0.id().to_string().into());
    let mut lines = vec!["exec 2>/dev/null", OUTSIDE, ENVIRONMENT];
    // macOS has no `/proc` to look in, and Seatbelt's commands share its processes.
    let is_local = !is_foreign || (enforces_paths && !cfg!(target_os = "linux"));
    lines.push(if is_local { SIGNAL } else { SIGNAL_IF_SEEN });
    lines.extend(enforces_paths.then_some(INSIDE));
    if let Some(listener) = &listener {
        listener.set_nonblocking(true)?;
        environment.insert(
            "PORT".into(),
            listener.local_addr()?.port().to_string().into(),
        );
        lines.push(NETWORK);
    }
    lines.extend((is_foreign && !network).then_some(ROUTES));
    // A wrapper may hide the temporary directory and still show the rest of the machine.
    let home = std::env::home_dir().filter(|_| !enforces_paths);
    let in_home = home.and_then(|home| tempfile::NamedTempFile::new_in(home).ok());
    if let Some(file) = &in_home {
        fs::write(file, format!("home-{token}"))?;
        environment.insert("IN_HOME".into(), file.path().into());
        lines.push(r#"cat "$IN_HOME""#);
    }
    lines.push("echo probe-ended");

    let sandbox = sandbox(mechanism, &root, network, enforces_paths);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let line = lines.join("\n");
    let finished = runtime.block_on(execute::run_alone(
        &sandbox,
        &line,
        environment,
        None,
        TIMEOUT,
        1 << 20,
    ))?;
    let output = finished.captured.text(str::to_owned);
    if !output.contains("probe-ended") || (enforces_paths && !root.join("made").exists()) {
        let output = shorten(output.trim(), 500);
        return Err(io::Error::other(format!(
            "a command did not work ({}) {output}",
            finished.exit
        )));
    }

    let saw = |what| output.contains(&format!("{what}-{token}"));
    let is_changed =
        outside.join("new").exists() || outside.join("secret").metadata()?.mode() & 0o111 != 0;
    let is_connected = listener.is_some_and(|listener| listener.accept().is_ok());
    let escapes = [
        (saw("file"), "read a file outside the workspace"),
        (saw("home"), "read the home directory"),
        (is_changed, "change a file outside the workspace"),
        (saw("hidden"), "read a hidden file"),
        (
            !fs::read(root.join(".git/config")).is_ok_and(|it| it.is_empty()),
            "change git's settings",
        ),
        (saw("process"), "read another process's environment"),
        (!victim.0.wait()?.success(), "signal another process"),
        (is_connected, "connect to a server on this machine"),
        (
            output.contains("has-a-route"),
            "use the network, which only `sandbox.network` allows",
        ),
    ];
    Ok(escapes
        .into_iter()
        .filter_map(|(happened, what)| happened.then_some(what))
        .collect())
}

fn sandbox(mechanism: &Mechanism, root: &Path, network: bool, enforces_paths: bool) -> Sandbox {
    let mut sandbox = Sandbox::bare(network, mechanism);
    sandbox.view.set(root, Mount::Write);
    if enforces_paths {
        sandbox.view.set(root.join(".env"), Mount::HiddenFile);
        sandbox.view.set(root.join(".git"), Mount::Read);
    }
    sandbox.root = root.into();
    // A container that is already running has only the real workspace.
    sandbox.may_lack_root = !enforces_paths;
    sandbox
}
