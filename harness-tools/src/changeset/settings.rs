//! One entry of the `change_sets:` block of a settings file.

use std::collections::BTreeMap;

use harness_core::{
    Criterion, Error, Result, TimeSpan, Value, Verifier, document::names, text::suggestion,
};
use serde::Deserialize;

use super::{ChangeSet, Files, Item, Rest, text::regex};
use crate::{
    Folder,
    http::{CredentialSettings, Http, parse_url},
    plain_text,
    shorthand::shorthand,
};

/// A [`ChangeSet`] as a settings file describes it: `files`, or a `url` with its `fields`.
///
/// ```yaml
/// url: https://blog.example/wp-json/wp/v2/posts?context=edit&per_page=100&orderby=id
/// credential: {user: bot, password: "${BLOG_PASSWORD}"}
/// fields: {content: /content/raw, status: /status}
/// block: {pattern: '\[TODO', when: {status: publish}}
/// verify: {page: "https://blog.example/archives/{id}", when: {status: publish}}
/// ```
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeSetSettings {
    #[serde(deserialize_with = "names")]
    files: Vec<String>,
    url: Option<String>,
    credential: Option<CredentialSettings>,
    fields: BTreeMap<String, String>,
    id: Option<String>,
    item_query: Option<String>,
    envelope: Option<Envelope>,
    method: Option<Write>,
    timeout: Option<TimeSpan>,
    max_bytes: Option<usize>,
    #[serde(deserialize_with = "names")]
    block: Vec<Block>,
    verify: Option<Verify>,
    batch: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    items: String,
    next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Write {
    #[serde(alias = "PATCH")]
    Patch,
    #[serde(alias = "POST")]
    Post,
}

/// The values that an item's fields must have.
type When = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
struct Block {
    #[serde(deserialize_with = "names")]
    pattern: Vec<String>,
    field: Option<String>,
    when: When,
    reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Verify {
    page: String,
    #[serde(default)]
    when: When,
    /// The verifier refuses those that it does not know.
    #[serde(flatten)]
    arguments: BTreeMap<String, Value>,
}

impl ChangeSetSettings {
    /// Reads the variables and makes the change set. `page` is the verifier that `verify` uses.
    ///
    /// Its files are those of `folder`, or with `None` those of each run's workspace, for tools.
    /// An error starts with the key that is wrong.
    pub fn build(&self, folder: Option<Folder>, page: impl Verifier) -> Result<ChangeSet> {
        let mut set = match (&self.url, self.files.is_empty()) {
            (Some(url), true) => ChangeSet::new(self.rest(url)?),
            (None, false) => ChangeSet::new(self.files(folder)?),
            _ => return Err(wrong("files", "give either `files` or a `url`")),
        };
        for (index, block) in self.block.iter().enumerate() {
            let wrong = |why| wrong(&format!("block[{index}]"), why);
            self.has_fields(block.field.iter().chain(block.when.keys()))
                .map_err(wrong)?;
            set = set.block(block.clone().rule().map_err(wrong)?);
        }
        if let Some(verify) = self.verify.clone() {
            let names = verify
                .placeholders()
                .filter(|name| name != "id")
                .collect::<Vec<_>>();
            self.has_fields(names.iter().chain(verify.when.keys()))
                .map_err(|why| wrong("verify", why))?;
            page.plan(&verify.criterion(|_| "1".into()))
                .map_err(|why| wrong("verify", why))?;
            set = set.verify_with(page, move |item| {
                holds(&verify.when, item).then(|| verify.criterion(|name| in_url(item, name)))
            });
        }
        Ok(self.batch.into_iter().fold(set, ChangeSet::batch))
    }

    fn files(&self, folder: Option<Folder>) -> Result<Files> {
        let Self {
            files,
            block,
            verify,
            batch,
            ..
        } = self.clone();
        if *self
            != (Self {
                files,
                block,
                verify,
                batch,
                ..Self::default()
            })
        {
            return Err(wrong(
                "files",
                "only `block`, `verify` and `batch` go with it; the other keys need a `url`",
            ));
        }
        let files = folder.map_or_else(
            || Files::of_workspace(&self.files),
            |folder| Files::new(folder, &self.files),
        );
        files.map_err(|why| wrong("files", why))
    }

    /// The client is this set's own, so no other tool can borrow its credential.
    fn rest(&self, url: &str) -> Result<Rest> {
        let mut scope = parse_url(url).map_err(|why| wrong("url", why))?;
        scope.set_query(None);
        let mut http = Http::new([scope.authority()]).map_err(|why| wrong("url", why))?;
        if let Some(mut credential) = self.credential.clone() {
            credential.url.get_or_insert(scope.into());
            let signed = credential
                .build()
                .and_then(|all| all.into_iter().try_fold(http, Http::credential));
            http = signed.map_err(|why| wrong("credential", why))?;
        }
        let http = self
            .timeout
            .iter()
            .fold(http, |http, timeout| http.timeout(timeout.0));
        let http = self.max_bytes.into_iter().fold(http, Http::max_bytes);
        let mut rest = Rest::new(http, url).map_err(|why| wrong("url", why))?;
        if self.fields.is_empty() {
            return Err(wrong(
                "fields",
                "name the fields to work on, like {title: /title/raw}",
            ));
        }
        for (name, at) in &self.fields {
            rest = rest.field(name, pointer("fields", at)?);
        }
        if let Some(at) = &self.id {
            rest = rest.id(pointer("id", at)?);
        }
        if let Some(Envelope { items, next }) = &self.envelope {
            rest = rest.envelope(
                pointer("envelope", items)?,
                next.as_ref().map_or(Ok(""), |at| pointer("envelope", at))?,
            );
        }
        let rest = self.item_query.iter().fold(rest, |rest, query| {
            rest.item_query(query.trim_start_matches('?'))
        });
        Ok(if self.method == Some(Write::Post) {
            rest.post()
        } else {
            rest
        })
    }

    /// A rule on a misspelt field would never apply.
    fn has_fields<'a>(&self, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
        let Some(name) = names.find(|name| !self.fields.contains_key(*name)) else {
            return Ok(());
        };
        Err(format!(
            "`{name}` is not one of the `fields`.{}",
            suggestion(name, self.fields.keys().map(String::as_str))
        ))
    }
}

fn wrong(key: &str, why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{key}: {why}"))
}

fn pointer<'a>(key: &str, text: &'a str) -> Result<&'a str> {
    let not_one = || {
        wrong(
            key,
            format!("`{text}` is not a JSON pointer; write it like /title/raw"),
        )
    };
    text.starts_with('/').then_some(text).ok_or_else(not_one)
}

/// `status: 1` and `status: "1"` mean the same to the person who wrote them.
fn holds(when: &When, item: &Item) -> bool {
    when.iter()
        .all(|(name, value)| plain_text(&item.content[name]) == plain_text(value))
}

/// An item's id or field, which stays text in a URL's path or query.
fn in_url(item: &Item, name: &str) -> String {
    let text = if name == "id" {
        item.id.clone()
    } else {
        plain_text(&item.content[name])
    };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    text.bytes()
        .map(|byte| {
            if is_plain(byte) {
                char::from(byte).into()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect()
}

impl Block {
    fn rule(self) -> Result<impl Fn(&Item) -> Option<String> + Send + Sync, String> {
        if self.pattern.is_empty() {
            return Err("give a `pattern`".into());
        }
        let patterns = self
            .pattern
            .iter()
            .map(|pattern| regex(pattern))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(move |item: &Item| {
            let texts = || {
                item.texts()
                    .filter(|(name, _)| self.field.as_ref().is_none_or(|field| field == name))
            };
            let found = patterns
                .iter()
                .find(|pattern| texts().any(|(_, text)| pattern.is_match(text)))?;
            holds(&self.when, item).then(|| {
                self.reason
                    .clone()
                    .unwrap_or_else(|| format!("it would match `{found}`"))
            })
        })
    }
}

impl Verify {
    fn placeholders(&self) -> impl Iterator<Item = String> {
        self.page
            .split('{')
            .skip(1)
            .filter_map(|part| Some(part.split_once('}')?.0.into()))
    }

    fn criterion(&self, fill: impl Fn(&str) -> String) -> Criterion {
        let url = self.placeholders().fold(self.page.clone(), |url, it| {
            url.replace(&format!("{{{it}}}"), &fill(&it))
        });
        self.arguments
            .iter()
            .fold(Criterion::new("page", url), |page, (key, value)| {
                page.with(key, value)
            })
    }
}

shorthand!(Block, Block, |pattern| Self {
    pattern,
    ..Self::default()
});

/// The address is left out, since it can hold a key.
impl std::fmt::Debug for ChangeSetSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChangeSetSettings")
            .field("files", &self.files)
            .field("fields", &self.fields)
            .finish_non_exhaustive()
    }
}
