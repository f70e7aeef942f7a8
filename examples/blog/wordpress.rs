//! A blog on loopback, with as much of the WordPress REST API as the job needs.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{Next, from_fn},
    response::{AppendHeaders, Html, IntoResponse, Response},
    routing::get,
};
use harness_core::{Value, json};
use serde::Deserialize;
use tokio::sync::Mutex;

/// The bot's own account and its application password.
pub const BOT: (&str, &str) = ("bot", "app-password-of-the-example");
pub const OLD_LINK: &str = "http://old.blog.example/";

#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    pub content: String,
    pub status: String,
}

pub type Posts = Arc<Mutex<BTreeMap<u32, Post>>>;

/// 1,000 posts that link to the old domain. The last three are drafts, and the very last is not finished.
pub fn posts() -> Posts {
    let post = |id| {
        let gap = if id == 1000 {
            "<p>[AUTHOR: how did the battery hold up?]</p>"
        } else {
            ""
        };
        let content = format!("<p>See <a href=\"{OLD_LINK}{id}\">the test</a>.</p>{gap}");
        (
            id,
            Post {
                content,
                status: if id > 997 { "draft" } else { "publish" }.into(),
            },
        )
    };
    Arc::new(Mutex::new((1..=1000).map(post).collect()))
}

pub fn router(posts: Posts) -> Router {
    Router::new()
        .route("/wp-json/wp/v2/posts", get(list))
        .route(
            "/wp-json/wp/v2/posts/{id}",
            get(read).post(update).patch(update),
        )
        .route_layer(from_fn(only_the_bot))
        .route("/archives/{id}", get(page))
        .with_state(posts)
}

fn error(status: StatusCode, code: &str) -> Response {
    (
        status,
        Json(json!({"code": code, "data": {"status": status.as_u16()}})),
    )
        .into_response()
}

async fn only_the_bot(request: Request, next: Next) -> Response {
    let wanted = format!(
        "Basic {}",
        data_encoding::BASE64.encode(format!("{}:{}", BOT.0, BOT.1).as_bytes())
    );
    if request
        .headers()
        .get(AUTHORIZATION)
        .is_none_or(|given| *given != wanted)
    {
        return error(StatusCode::UNAUTHORIZED, "rest_forbidden_context");
    }
    next.run(request).await
}

fn shown(id: u32, Post { content, status }: &Post) -> Value {
    json!({"id": id, "status": status, "content": {"raw": content, "rendered": content}})
}

#[derive(Deserialize)]
struct Listing {
    page: Option<usize>,
    per_page: Option<usize>,
    status: Option<String>,
}

async fn list(State(posts): State<Posts>, Query(query): Query<Listing>) -> Response {
    let (page, size) = (query.page.unwrap_or(1), query.per_page.unwrap_or(10));
    if page == 0 || !(1..=100).contains(&size) {
        return error(StatusCode::BAD_REQUEST, "rest_invalid_param");
    }
    let (status, posts) = (
        query.status.as_deref().unwrap_or("publish"),
        posts.lock().await,
    );
    let all: Vec<_> = posts
        .iter()
        .filter(|(_, post)| status == "any" || post.status == status)
        .collect();
    let Some(listed) = all
        .chunks(size)
        .nth(page - 1)
        .or((page == 1).then_some(&[]))
    else {
        return error(StatusCode::BAD_REQUEST, "rest_post_invalid_page_number");
    };
    let pages = all.len().div_ceil(size);
    let mut headers = vec![
        ("x-wp-total", all.len().to_string()),
        ("x-wp-totalpages", pages.to_string()),
    ];
    if page < pages {
        let next = format!(
            "/wp-json/wp/v2/posts?context=edit&status={status}&per_page={size}&page={}",
            page + 1
        );
        headers.push(("link", format!("<{next}>; rel=\"next\"")));
    }
    let listed: Vec<_> = listed.iter().map(|(id, post)| shown(**id, post)).collect();
    (AppendHeaders(headers), Json(listed)).into_response()
}

#[derive(Default, Deserialize)]
struct Update {
    content: Option<String>,
    status: Option<String>,
}

async fn read(posts: State<Posts>, id: Path<u32>) -> Response {
    update(posts, id, Json(Update::default())).await
}

async fn update(
    State(posts): State<Posts>,
    Path(id): Path<u32>,
    Json(update): Json<Update>,
) -> Response {
    let mut posts = posts.lock().await;
    let Some(post) = posts.get_mut(&id) else {
        return error(StatusCode::NOT_FOUND, "rest_post_invalid_id");
    };
    if update
        .status
        .as_deref()
        .is_some_and(|status| !["publish", "draft"].contains(&status))
    {
        return error(StatusCode::BAD_REQUEST, "rest_invalid_param");
    }
    let old = post.clone();
    *post = Post {
        content: update.content.unwrap_or(old.content),
        status: update.status.unwrap_or(old.status),
    };
    Json(shown(id, post)).into_response()
}

async fn page(State(posts): State<Posts>, Path(id): Path<u32>) -> Result<Html<String>, StatusCode> {
    let posts = posts.lock().await;
    let post = posts
        .get(&id)
        .filter(|post| post.status == "publish")
        .ok_or(StatusCode::NOT_FOUND)?;
    let data = json!({"@context": "https://schema.org", "@type": "BlogPosting", "headline": format!("Post {id}")});
    Ok(Html(format!(
        "<!doctype html><title>Post {id}</title><meta name=\"description\" content=\"Notes on test {id}\">\
         <script type=\"application/ld+json\">{data}</script><h1>Post {id}</h1>{}",
        post.content
    )))
}
