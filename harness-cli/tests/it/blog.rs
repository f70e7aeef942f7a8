//! Posts behind a JSON API on loopback, and their public pages.

use std::{
    net::TcpListener,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::server::{Response, serve};

pub const TOKEN: &str = "heron-by-the-weir";

#[derive(Clone)]
pub struct Blog {
    pub host: String,
    posts: Arc<Mutex<Vec<Value>>>,
    /// Each request's line and headers.
    heads: Arc<Mutex<Vec<String>>>,
}

impl Blog {
    /// Posts with these texts and states, numbered from 0.
    pub fn start(posts: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let post =
            |(id, (text, status))| json!({"id": id, "body": {"raw": text}, "status": status});
        let posts = Arc::new(Mutex::new(
            posts.iter().copied().enumerate().map(post).collect(),
        ));
        let blog = Self {
            host: listener.local_addr().unwrap().to_string(),
            posts,
            heads: Arc::default(),
        };
        let shared = blog.clone();
        serve(listener, move |request| shared.answer(&request));
        blog
    }

    pub fn texts(&self) -> Vec<String> {
        self.posts
            .lock()
            .unwrap()
            .iter()
            .map(|post| post["body"]["raw"].as_str().unwrap().into())
            .collect()
    }

    pub fn edit(&self, id: usize, text: &str) {
        self.posts.lock().unwrap()[id]["body"]["raw"] = text.into();
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    fn answer(&self, request: &Value) -> Response {
        let head = request["head"].as_str().unwrap();
        self.heads.lock().unwrap().push(head.into());
        let (path, mut posts) = (
            head.split([' ', '?']).nth(1).unwrap(),
            self.posts.lock().unwrap(),
        );
        let id = |prefix| {
            path.strip_prefix(prefix)
                .map(|id| id.parse::<usize>().unwrap())
        };
        if let Some(id) = id("/read/") {
            return (
                200,
                "text/html",
                format!(
                    "<h1>Post</h1>{}",
                    posts[id]["body"]["raw"].as_str().unwrap()
                ),
            );
        }
        if !head.contains(&format!("Bearer {TOKEN}")) {
            return (401, "text/plain", format!("Refused: {head}"));
        }
        let Some(id) = id("/api/posts/") else {
            return (200, "application/json", json!({"data": *posts}).to_string());
        };
        if let Some(text) = request.get("body") {
            posts[id]["body"]["raw"] = text.clone();
        }
        (200, "application/json", posts[id].to_string())
    }
}
