//! Runs one command through an executor, by sending its shell a script.

use std::{
    ffi::OsStr,
    io::{self, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    process::Stdio,
    thread,
    time::Duration,
};

use harness_core::text::shorten;

use super::{Executor, Scope};
use crate::shell::{
    Exit,
    environment::{Environment, PASSED, TOOLCHAINS},
    execute::Finished,
    launch, process,
    sandbox::{Mount, Sandbox},
};

/// A command that could write to these could make the user's git run a program, or forge the run's records.
const GUARDED: [&str; 4] = [".git", ".git/config", ".git/hooks", ".harness"];
/// The script's last word on standard error, after which that is joined to the output.
const STARTED: &str = "harness: started";

/// Standard input stays open as a lifeline. A process that has left the group is found by a variable that it inherited,
/// if `/proc` numbers processes as the shell does.
const RUN: &str = r#"
exec 2>&1 3<&0 </dev/null
{ read listed _ </proc/self/stat; } 2>/dev/null
end() {
  [ "$listed" = $$ ] || return 0
  for _ in 1 2 3 4 5; do
    left=$(grep -ls "HARNESS_COMMAND=$id" /proc/[0-9]*/environ | cut -d/ -f3)
    [ -n "$left" ] && kill -9 $left || break
  done
} 2>/dev/null
( (read _ <&3; end; kill -9 0) >/dev/null 2>&1 & )
[ -x /bin/bash ] && shell=/bin/bash || shell=sh
HARNESS_COMMAND=$id "$shell" -c -- "$line" 3<&-
code=$?
end
exit $code
"#;

/// An error says why the command did not start.
pub(in crate::shell) async fn run(
    executor: &dyn Executor,
    sandbox: &Sandbox,
    line: &str,
    environment: &Environment,
    timeout: Duration,
    kept: usize,
) -> io::Result<Finished> {
    let failed = |error: io::Error| {
        io::Error::new(error.kind(), format!("{} failed: {error}", executor.name()))
    };
    let scratch = tempfile::tempdir()?;
    let scope = Scope::of(sandbox, scratch.path())?;
    let mut command = executor.shell(&scope).map_err(failed)?;
    let own: Vec<_> = command
        .get_envs()
        .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
        .collect();
    // These describe this machine. They reach a command that runs on it, and a container keeps its own.
    let is_inherited = |(name, value): &(&_, &_)| {
        let mut local = PASSED.split(' ').chain(TOOLCHAINS.split(' '));
        local.any(|local| OsStr::new(local) == *name)
            && std::env::var_os(name).as_ref() == Some(*value)
    };
    let (inherited, sent): (Vec<_>, Vec<_>) = environment.iter().partition(is_inherited);
    command.env_clear().envs(inherited).envs(own);
    if command.get_current_dir().is_none() {
        command.current_dir("/");
    }

    let mut script = b"{\n".to_vec();
    let mut add = |parts: &[&[u8]]| script.extend(parts.concat().iter().chain(b"\n"));
    let absent = b" || { echo 'the workspace is not at its own path there' >&2; exit 1; }";
    if !sandbox.may_lack_root {
        add(&[b"cd ", &quote(sandbox.root.as_os_str()), absent]);
    }
    for name in GUARDED {
        let path = sandbox.root.join(name);
        if path.exists()
            && sandbox.view.at(&path) != Some(&Mount::Write)
            && !executor.enforces_paths()
        {
            let why =
                format!("commands could write to `{name}` in the workspace; mount it read-only");
            add(&[format!("[ ! -w {name} ] || {{ echo '{why}' >&2; exit 1; }}").as_bytes()]);
        }
    }
    for (name, value) in sent {
        add(&[b"command export ", &quote(name), b"=", &quote(value)]);
    }
    if let Some(git) = &sandbox.git.programs {
        let prefer =
            format!(r#" /tmp; do [ -x "$tmp/{git}/git" ] && PATH=$tmp/{git}:$PATH && break; done"#);
        add(&[
            b"for tmp in ",
            &quote(scope.temporary().as_os_str()),
            prefer.as_bytes(),
        ]);
    }
    add(&[
        format!("id={:016x} line=", getrandom::u64()?).as_bytes(),
        &quote(line.as_ref()),
    ]);
    add(&[format!("echo {STARTED} >&2{RUN}}}").as_bytes()]);

    let (input, mut lifeline) = io::pipe()?;
    let mut errors = tempfile::tempfile()?;
    launch::detach(
        command
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?),
    );
    // The script may be longer than a pipe holds. The lifeline closes when the thread's result is dropped.
    let sending =
        thread::Builder::new().spawn(move || lifeline.write_all(&script).map(|()| lifeline))?;
    let (exit, captured) = process::run(command, false, timeout, kept)
        .await
        .map_err(failed)?;
    drop(sending);
    for (path, aside) in &sandbox.set_aside {
        let _ = std::fs::rename(path, aside);
    }

    let mut said = Vec::new();
    errors.rewind()?;
    errors.take(1 << 20).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    if !said.contains(STARTED) && !matches!(exit, Exit::TimedOut(_)) {
        return Err(failed(io::Error::other(format!(
            "{} ({exit})",
            shorten(said.trim(), 2000)
        ))));
    }
    Ok(Finished {
        exit,
        captured,
        notes: Vec::new(),
    })
}

fn quote(text: &OsStr) -> Vec<u8> {
    let parts: Vec<_> = text.as_bytes().split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}
