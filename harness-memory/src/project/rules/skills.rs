//! Skills: instructions that are listed by name, and loaded when the model asks.

use harness_core::{
    Context, Risk, Tool, ToolError,
    text::{shorten, suggestion},
    tool::Adapter,
    tool_with,
};
use harness_tools::Folder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Settings, disclose,
    files::MAX_FILES,
    front_matter::{front_matter, parse},
    levels::levels,
    may_show,
};
use crate::project::{NEEDS_FOLDER, blocking, split};

/// The most that the list of skills may take of the model's context. Past it, skills are listed by name alone.
const LIST_BYTES: usize = 6000;

pub(super) struct Skill {
    pub(super) path: String,
    pub(super) text: String,
    name: String,
    description: String,
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

/// Where skills share a name, the one at the nearest level wins, and then the one in the first folder.
pub(super) fn find(workspace: &Folder, settings: &Settings) -> Result<Vec<Skill>, String> {
    fn lenient<T>(result: Result<T, String>, strict: bool) -> Result<Option<T>, String> {
        if strict {
            result.map(Some)
        } else {
            Ok(result.ok())
        }
    }
    let mut skills = Vec::<Skill>::new();
    let strict = settings.strict;
    let levels = levels(workspace)?;
    let folders = levels.iter().flat_map(|level| {
        settings
            .skills
            .iter()
            .map(move |skills_folder| (level, skills_folder))
    });
    for (level, skills_folder) in folders {
        for folder in
            lenient(level.entries(skills_folder.trim_end_matches('/')), strict)?.unwrap_or_default()
        {
            if skills.len() > MAX_FILES {
                return Err(format!(
                    "the project passes the limit of {MAX_FILES} skills"
                ));
            }
            let inside = lenient(level.entries(&folder), strict)?.unwrap_or_default();
            let Some(path) = inside
                .into_iter()
                .find(|path| split(path).1.eq_ignore_ascii_case("SKILL.md"))
            else {
                continue;
            };
            let Some(text) = lenient(level.read(&path), strict)? else {
                continue;
            };
            let path = format!("{}{path}", level.up);
            let front =
                front_matter(&path, &text).and_then(|front| parse::<FrontMatter>(&path, &front));
            let FrontMatter { name, description } = lenient(front, strict)?.unwrap_or_default();
            let line = |text: &str, max| {
                shorten(text, max)
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let name = line(name.as_deref().unwrap_or(split(&folder).1), 100);
            if !skills.iter().any(|skill| skill.name == name) {
                skills.push(Skill {
                    path,
                    text,
                    name,
                    description: line(&description.unwrap_or_default(), 1024),
                });
            }
        }
    }
    Ok(skills)
}

pub(super) fn listed(skills: &[Skill]) -> String {
    let mut text =
        String::from("Before work that one of these skills covers, load it with `load_skill`.");
    for Skill {
        name, description, ..
    } in skills
    {
        let fits = !description.is_empty() && text.len() + description.len() <= LIST_BYTES;
        text += &if fits {
            format!("\n- {name}: {description}")
        } else {
            format!("\n- {name}")
        };
    }
    text
}

/// Load the instructions of one of the project's skills.
#[derive(Deserialize, JsonSchema)]
struct Load {
    name: String,
}

pub(super) fn tool(settings: Settings) -> impl Tool {
    let for_calls = settings.clone();
    let tool = tool_with("load_skill", "", move |args, cx| {
        load(for_calls.clone(), args, cx)
    });
    Adapter::new(tool.risk(Risk::Read)).has_work_if(move |cx| {
        let settings = settings.clone();
        async move {
            !visible(settings, &cx)
                .await
                .is_ok_and(|skills| skills.is_empty())
        }
    })
}

/// The skills that the run may be shown.
async fn visible(settings: Settings, cx: &Context) -> Result<Vec<Skill>, ToolError> {
    let root = Folder::of(cx.workspace()).ok_or(ToolError::not_done(NEEDS_FOLDER))?;
    let mut skills = blocking(move || find(&root, &settings))
        .await
        .map_err(ToolError::not_done)?;
    skills.retain(|skill| may_show(cx, &skill.path));
    Ok(skills)
}

async fn load(settings: Settings, Load { name }: Load, cx: Context) -> Result<String, ToolError> {
    let skills = visible(settings, &cx).await?;
    let Some(skill) = skills
        .iter()
        .find(|skill| skill.name.eq_ignore_ascii_case(name.trim()))
    else {
        let near = suggestion(&name, skills.iter().map(|skill| &*skill.name));
        return Err(ToolError::missing(format!(
            "This project has no skill of that name.{near}"
        )));
    };
    disclose(&cx, &skill.path);
    Ok(format!(
        "Loaded: see the context from {}. Its paths start in that folder.",
        skill.path
    ))
}
