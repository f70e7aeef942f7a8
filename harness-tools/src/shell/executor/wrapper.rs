//! The executor behind the setting `sandbox.wrapper`.

use std::{env, ffi::OsString, io, process::Command};

use super::{Executor, Scope};

/// How a container engine's client finds its server.
const CLIENT: &str = "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY CONTAINER_HOST \
    KUBECONFIG XDG_RUNTIME_DIR";

/// Runs commands through a program of yours, which gets `sh` as its last argument.
///
/// In an argument, `{workspace}` stands for the command's directory, and `{tmp}` for [a temporary one](Scope::temporary).
///
/// ```
/// use harness_tools::{Shell, shell::Wrapper};
///
/// let shell = Shell::default().executor(Wrapper::new(["docker", "exec", "-i", "builder"]));
/// ```
#[derive(Clone, Debug)]
pub struct Wrapper(Vec<String>);

impl Wrapper {
    /// The program, and its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(words.into_iter().map(Into::into).collect())
    }
}

impl Executor for Wrapper {
    fn name(&self) -> String {
        format!(
            "the wrapper `{}`",
            self.0.first().map_or("", String::as_str)
        )
    }

    fn shell(&self, scope: &Scope) -> io::Result<Command> {
        let (program, arguments) = self
            .0
            .split_first()
            .ok_or_else(|| io::Error::other("it names no program"))?;
        // A relative path would lead into the workspace, where a command could replace the program.
        if program.contains('/') && !program.starts_with('/') {
            return Err(io::Error::other(
                "its program must be an absolute path, or a name on `PATH`",
            ));
        }
        let mut command = Command::new(program);
        command
            .args(arguments.iter().map(|argument| expand(argument, scope)))
            .arg("sh");
        command.envs(
            CLIENT
                .split(' ')
                .filter_map(|name| Some((name, env::var_os(name)?))),
        );
        Ok(command)
    }
}

fn expand(mut text: &str, scope: &Scope) -> OsString {
    let places = [
        ("{workspace}", scope.workspace()),
        ("{tmp}", scope.temporary()),
    ];
    let mut expanded = OsString::new();
    loop {
        let found = places
            .iter()
            .filter_map(|(name, path)| Some((text.split_once(name)?, path)));
        let Some(((before, after), path)) = found.min_by_key(|((before, _), _)| before.len())
        else {
            expanded.push(text);
            return expanded;
        };
        expanded.push(before);
        expanded.push(path);
        text = after;
    }
}
