//! A collection behind a JSON API as a resource.

use std::{collections::HashSet, time::Duration};

use harness_core::{
    Error, Result, Tool, ToolError, Value, async_trait,
    tool::{Effect, Failure, Target},
};
use reqwest::Url;

use super::{Item, Resource, link};
use crate::http::{Http, Method, Request, Response, target};

const MAX_PAGES: usize = 10_000;
const MAX_BYTES: usize = 512 << 20;
const MAX_ATTEMPTS: u64 = 4;

/// A collection that is listed at one URL, and whose items are read and patched at `URL/ID`.
///
/// An item's content is the fields that you name. A write sends those that changed, with `If-Match` where the
/// server gives an ETag.
///
/// ```
/// use harness_tools::{changeset::Rest, http::Http};
///
/// let http = Http::new(["blog.example"])?;
/// let posts = Rest::new(http, "https://blog.example/wp-json/wp/v2/posts?context=edit&per_page=100&orderby=id")?
///     .item_query("context=edit")
///     .field("title", "/title/raw")
///     .field("content", "/content/raw");
/// # Ok::<(), harness_core::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Rest {
    http: Http,
    list: Url,
    item_query: Option<String>,
    id: String,
    fields: Vec<(String, String)>,
    envelope: Option<(String, String)>,
    method: Method,
}

impl Rest {
    /// The collection at `url`, whose query is used for listing only. Pages follow `Link: <…>; rel="next"`.
    pub fn new(http: Http, url: &str) -> Result<Self> {
        let (list, _) = http
            .prepare(&Request::new(Method::Get, url))
            .map_err(|error| Error::Invalid(error.message))?;
        Ok(Self {
            http,
            list,
            item_query: None,
            id: "/id".into(),
            fields: Vec::new(),
            envelope: None,
            method: Method::Patch,
        })
    }

    /// Adds a field: the name under which it is written, and the JSON pointer at which it is read.
    pub fn field(mut self, name: &str, pointer: &str) -> Self {
        self.fields.push((name.into(), pointer.into()));
        self
    }

    /// Sets the JSON pointer of an item's id. The default is `/id`.
    pub fn id(self, pointer: &str) -> Self {
        Self {
            id: pointer.into(),
            ..self
        }
    }

    /// Sets the query for reading and writing one item.
    pub fn item_query(self, query: &str) -> Self {
        Self {
            item_query: Some(query.into()),
            ..self
        }
    }

    /// For a page that is an object: the JSON pointers of its items, and of the next page's URL.
    pub fn envelope(self, items: &str, next: &str) -> Self {
        Self {
            envelope: Some((items.into(), next.into())),
            ..self
        }
    }

    /// Writes with POST in place of PATCH.
    pub fn post(self) -> Self {
        Self {
            method: Method::Post,
            ..self
        }
    }

    fn request(&self, method: Method, id: &str) -> Result<Request, ToolError> {
        let mut url = self.list.clone();
        url.set_query(self.item_query.as_deref());
        match url.path_segments_mut() {
            Ok(mut path)
                if !id
                    .trim_matches(|c: char| c == '.' || c.is_whitespace())
                    .is_empty() =>
            {
                path.pop_if_empty().push(id)
            }
            _ => return Err(ToolError::invalid(format!("`{id}` cannot be an id"))),
        };
        // A cached copy could hide someone's edit.
        Ok(Request::new(method, url)
            .header("accept", "application/json")
            .header("cache-control", "no-cache"))
    }

    /// Waits and tries again for as long as nothing can have changed.
    async fn send(&self, request: &Request) -> Result<Response, ToolError> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let sent = self.http.send(request).await.map_err(ToolError::from);
            let error = sent.as_ref().map_or_else(
                |error| Some(error.clone()),
                |response| response.output().err(),
            );
            let is_safe =
                |error: &ToolError| error.effect == Effect::None || request.method == Method::Get;
            if attempt == MAX_ATTEMPTS
                || !error
                    .is_some_and(|error| error.failure == Failure::Transient && is_safe(&error))
            {
                return sent;
            }
            let asked = sent
                .ok()
                .and_then(|response| response.header("retry-after")?.parse::<u64>().ok());
            tokio::time::sleep(Duration::from_millis(
                asked.map_or(250 * attempt, |seconds| seconds.min(60) * 1000),
            ))
            .await;
        }
    }

    fn item(&self, json: &Value) -> Result<Item, ToolError> {
        let at = |pointer: &str| {
            json.pointer(pointer)
                .ok_or_else(|| ToolError::not_done(format!("an item has nothing at `{pointer}`")))
        };
        if self.fields.is_empty() {
            return Err(ToolError::not_done(
                "name the fields to work on, with `Rest::field`",
            ));
        }
        let id = at(&self.id)?;
        let fields = self
            .fields
            .iter()
            .map(|(name, pointer)| Ok((name.clone(), at(pointer)?.clone())));
        Ok(Item::new(
            crate::plain_text(id),
            fields.collect::<Result<Value, ToolError>>()?,
        ))
    }
}

fn json(response: &Response) -> Result<Value, ToolError> {
    response.output()?;
    response.json().map_err(ToolError::not_done)
}

#[async_trait]
impl Resource for Rest {
    fn name(&self) -> String {
        format!(
            "{}{}",
            self.list.origin().ascii_serialization(),
            self.list.path()
        )
    }

    async fn list(&self) -> Result<Vec<Item>, ToolError> {
        let mut items = Vec::new();
        let mut ids = HashSet::new();
        let mut pages = HashSet::new();
        let mut url = self.list.clone();
        let mut bytes = 0;
        while pages.insert(url.clone()) && pages.len() <= MAX_PAGES && bytes <= MAX_BYTES {
            let response = self
                .send(&Request::new(Method::Get, url.as_str()).header("accept", "application/json"))
                .await?;
            let page = json(&response)?;
            bytes += response.body.len();
            let (listed, next) = match &self.envelope {
                Some((items, next)) => (
                    page.pointer(items),
                    page.pointer(next).and_then(Value::as_str),
                ),
                None => (Some(&page), None),
            };
            let no_list = || {
                ToolError::not_done(format!(
                    "{url} has no list of items; say where it is with `envelope`"
                ))
            };
            for json in listed.and_then(Value::as_array).ok_or_else(no_list)? {
                // A new item pushes an old one onto the next page.
                items.extend(Some(self.item(json)?).filter(|item| ids.insert(item.id.clone())));
            }
            let linked = || response.headers("link").find_map(link::next);
            let Some(next) = next.or_else(linked).filter(|next| !next.is_empty()) else {
                return Ok(items);
            };
            let next = url
                .join(next)
                .ok()
                .filter(|next| next.origin() == url.origin());
            url = next.ok_or_else(|| {
                ToolError::not_done(format!("the page after {url} is on another server"))
            })?;
        }
        Err(ToolError::not_done(format!(
            "the pages go round in a circle, or pass the limit of {MAX_PAGES} pages or 512 MiB"
        )))
    }

    async fn read(&self, id: &str) -> Result<Option<Item>, ToolError> {
        let response = self.send(&self.request(Method::Get, id)?).await?;
        if matches!(response.status(), 404 | 410) {
            return Ok(None);
        }
        // `If-Match` never matches a weak tag.
        let version = response
            .header("etag")
            .filter(|tag| !tag.starts_with("W/"))
            .map(String::from);
        Ok(Some(Item {
            id: id.into(),
            version,
            ..self.item(&json(&response)?)?
        }))
    }

    async fn write(&self, seen: &Item, content: &Value) -> Result<Option<Item>, ToolError> {
        let changed = content
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| seen.content[name] != **value);
        let body: Value = changed
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let request = self.request(self.method, &seen.id)?.body(body);
        let response = self
            .send(
                &seen
                    .version
                    .iter()
                    .fold(request, |request, tag| request.header("if-match", tag)),
            )
            .await?;
        if response.status() == 412 {
            return Ok(None);
        }
        response.output()?;
        let stored = match json(&response).and_then(|json| self.item(&json)) {
            Ok(stored) => Some(stored),
            Err(_) => self.read(&seen.id).await.map_err(ToolError::maybe_done)?,
        };
        let stored =
            stored.ok_or_else(|| ToolError::maybe_done("it cannot be found after the write"))?;
        Ok(Some(Item {
            id: seen.id.clone(),
            ..stored
        }))
    }

    fn target(&self, _: Option<&str>) -> Option<Target> {
        Some(target(&self.list))
    }

    fn secrets(&self) -> Vec<String> {
        self.http.secrets()
    }
}

/// The query is left out, since it can hold a key.
impl std::fmt::Debug for Rest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Rest").field(&self.name()).finish()
    }
}
