//! A script, as the gateway sees it.

use std::env;

use harness_core::{
    Context, MASK, Output, Risk, Tool, ToolError, ToolSpec, Value, async_trait, json,
    text::{shorten, suggestion},
    tool::Undo,
};
use serde_json::Map;

use super::{Script, arguments_in, names::is_word};
use crate::{
    plain_text,
    shell::{Ran, Shell, consent::Ending, quote, tool::GRACE},
    workspace,
};

/// Linux takes no variable of over 128 KiB, its name included.
const MAX_VALUE_BYTES: usize = 127 << 10;

pub(super) struct ScriptTool {
    script: Script,
    /// With the script's grants.
    shell: Shell,
    spec: ToolSpec,
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(is_word)
}

impl Script {
    fn schema(&self) -> Result<Value, String> {
        let mut fields = Map::new();
        for (name, written) in self.args.iter().flatten() {
            let schema = match written {
                _ if !is_name(name) => {
                    return Err(format!("`{name}` must be up to 64 of A-Z, a-z, 0-9 and _"));
                }
                Value::String(description) => json!({"type": "string", "description": description}),
                Value::Null => json!({"type": "string"}),
                Value::Object(_) => written.clone(),
                _ => return Err(format!("`{name}` needs a description or a JSON Schema")),
            };
            fields.insert(name.clone(), schema);
        }
        // A misspelt variable would be empty, and the script would run all the same.
        let mut used = self.lines().flat_map(arguments_in).map(|(_, name, _)| name);
        if let Some(name) = used.find(|name| !fields.contains_key(*name)) {
            return Err(format!(
                "`ARG_{name}` is not in `args`.{}",
                suggestion(name, fields.keys().map(String::as_str))
            ));
        }
        let required = fields
            .iter()
            .filter(|(_, schema)| schema.get("default").is_none())
            .map(|(name, _)| name);
        Ok(
            json!({"type": "object", "required": required.collect::<Vec<_>>(), "properties": fields}),
        )
    }
}

impl ScriptTool {
    pub(super) fn new(name: &str, script: &Script, shell: &Shell) -> Result<Self, String> {
        if !is_name(&name.replace('-', "_")) {
            return Err("a tool's name is up to 64 of A-Z, a-z, 0-9, _ and -".into());
        } else if script.lines().any(|line| line.trim().is_empty()) {
            return Err("`run` and `undo` each need a command".into());
        } else if !script.env.iter().all(|name| is_name(name)) {
            return Err(
                "`env` takes names of environment variables, with no `$`, and never their values"
                    .into(),
            );
        }
        // With code that the model may edit, a script can do whatever `run_command` can.
        let is_open = if script.has_grants() {
            shell.why_unconfined().is_some()
        } else {
            script.protect.is_none() && shell.reach().is_some()
        };
        let shell = shell.clone().with(|grants| {
            grants.sees_only = script.has_grants().then(|| script.paths());
            let settings = &mut grants.settings;
            settings.env.extend(script.env.iter().cloned());
            settings.read.extend(script.read.iter().cloned());
            settings.write.extend(script.write.iter().cloned());
            settings.timeout = script.timeout.unwrap_or(settings.timeout);
            settings.network |= script.network;
        });
        let settings = &shell.0.settings;
        let undo = match shell.reach().is_none() && settings.write.is_empty() {
            _ if script.undo.is_some() => Undo::Tool,
            true => Undo::Workspace,
            false => Undo::None,
        };
        let spec = ToolSpec::new(name, &script.description, script.schema()?)
            .risk(if is_open {
                script.risk.max(Risk::External)
            } else {
                script.risk
            })
            .undo(undo)
            .timeout(settings.timeout.0.saturating_add(GRACE))
            .long_results();
        spec.check().map(|()| Self {
            script: script.clone(),
            shell,
            spec,
        })
    }

    /// The arguments, with the defaults of those that were left out.
    fn completed(&self, args: &Value) -> Map<String, Value> {
        let value = |(name, schema): (&String, &Value)| {
            (
                name.clone(),
                args.get(name).unwrap_or(&schema["default"]).clone(),
            )
        };
        self.script.args.iter().flatten().map(value).collect()
    }

    fn is_ready(&self, cx: &Context) -> Result<(), ToolError> {
        if let Some(name) = self
            .script
            .env
            .iter()
            .find(|name| env::var_os(name).is_none())
        {
            let name = harness_core::document::shown_name(name);
            return Err(ToolError::not_done(format!(
                "Not run: it needs the variable `{name}`, which a person must set."
            )));
        }
        self.script
            .require_unchanged_code(workspace(cx)?.root(), cx)
    }

    fn describe(&self, ran: &Ran) -> String {
        let is_limited = !ran.success() && ran.confined && self.script.has_grants();
        let hint = "\n[sandbox] Of the workspace, this tool sees only what its `protect`, `read` and `write` name.";
        let hint = if is_limited { hint } else { "" };
        format!("{}{hint}\n[{}]", ran.output.trim_end(), ran.exit)
            .trim_start_matches('\n')
            .into()
    }
}

#[async_trait]
impl Tool for ScriptTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn precondition(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        for (name, value) in self.completed(args) {
            let why = match plain_text(&value) {
                text if text.len() > MAX_VALUE_BYTES => "is over 127 KiB",
                text if text.contains('\0') => "holds a NUL character",
                text if text.contains(MASK) && self.spec.risk != Risk::Read => {
                    "holds the stand-in for a hidden secret"
                }
                _ => continue,
            };
            return Err(ToolError::invalid(format!("`{name}` {why}")));
        }
        self.is_ready(cx)
    }

    async fn preview(&self, args: &Value, _: &Context) -> Option<String> {
        let given = self
            .completed(args)
            .into_iter()
            .filter(|(_, value)| !value.is_null());
        let variables: String = given
            .map(|(name, value)| format!("ARG_{name}={}\n", quote(&plain_text(&value))))
            .collect();
        Some(
            format!(
                "{variables}$ {}\n{}",
                self.script.run,
                self.shell.reach().unwrap_or_default()
            )
            .trim_end()
            .into(),
        )
    }

    async fn call(&self, args: &Value, cx: &Context) -> Result<Output, ToolError> {
        let shell = self.shell.clone().arguments(&self.completed(args).into());
        let line = &self.script.run;
        let timeout = shell.0.settings.timeout.0;
        if self.spec.risk == Risk::Read {
            let ran = shell
                .checking()
                .run(line, workspace(cx)?.root(), timeout, cx)
                .await?;
            return match &ran.taken_back {
                Some(why) => Err(ToolError::denied(why)),
                None if ran.success() => Ok(Output::text(self.describe(&ran))),
                None => Err(ToolError::not_done(self.describe(&ran))),
            };
        }
        let describe = |ran: Ran| {
            let kept = self
                .script
                .undo
                .as_ref()
                .map(|_| shorten(ran.output.trim_end(), 64 << 10).replace('\0', ""));
            (
                self.describe(&ran),
                Ending {
                    failed: !ran.success(),
                    kept: kept.into(),
                },
            )
        };
        shell.run_for_model(line, timeout, cx, describe).await
    }

    async fn undo(&self, args: &Value, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        self.is_ready(cx)?;
        let lost = || {
            ToolError::not_done("what the call printed is lost, and its undo would get no `OUTPUT`")
        };
        let shell = self.shell.clone().arguments(&self.completed(args).into());
        let shell = shell.env("OUTPUT", kept.as_str().ok_or_else(lost)?);
        let line = self.script.undo.as_deref().unwrap_or_default();
        let ended = shell
            .execute(
                line,
                workspace(cx)?.root(),
                shell.0.settings.timeout.0,
                Some(cx),
                None,
            )
            .await;
        let ran = ended.map_err(ToolError::not_done)?.ran;
        if ran.success() {
            Ok(())
        } else {
            Err(ToolError::maybe_done(self.describe(&ran)))
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.script
            .env
            .iter()
            .filter_map(|name| env::var(name).ok())
            .collect()
    }
}
