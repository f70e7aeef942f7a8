//! A scripted blog on loopback, with the shapes of WordPress's REST API.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use harness_core::{
    Answer as Said, Harness, Result, Status, Value, json, model::Reply, testing::Scripted,
};
use harness_tools::{
    changeset::{ChangeSet, Mode, Rest},
    http::{Credential, Http},
};

use super::ids;
use crate::loopback::{Answer, Loopback, Seen, answer};

const TOKEN: &str = "bot-7c1e55a0b9";

#[derive(Default)]
struct Blog {
    posts: BTreeMap<usize, String>,
    /// What goes wrong at a post's next write.
    faults: BTreeMap<usize, &'static str>,
    writes: usize,
}

impl Blog {
    fn post(&self, id: usize) -> Value {
        json!({"id": id, "title": {"raw": format!("Post {id}")}, "content": {"raw": self.posts[&id]}, "modified": self.writes})
    }

    fn tag(&self, id: usize) -> String {
        format!("\"{}\"", blake3::hash(self.posts[&id].as_bytes()))
    }

    fn respond(&mut self, seen: &Seen) -> Answer {
        if seen.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return answer(401, &[], "");
        }
        if let Some(page) = seen.path.strip_prefix("/posts?status=any&page=") {
            let page: usize = page.parse().unwrap();
            let posts: Value = self
                .posts
                .keys()
                .skip((page - 1) * 100)
                .take(100)
                .map(|id| self.post(*id))
                .collect();
            let next = format!("</posts?status=any&page={}>; rel=\"next\"", page + 1);
            let links = [("link", "</>; rel=\"index\""), ("link", &next)];
            return answer(
                200,
                &links[..1 + usize::from(page * 100 < self.posts.len())],
                posts.to_string(),
            );
        }
        let id = seen
            .path
            .strip_prefix("/posts/")
            .unwrap()
            .strip_suffix("?context=edit")
            .unwrap()
            .parse()
            .unwrap();
        if seen.method == "PATCH" {
            let fault = self.faults.remove(&id);
            if fault == Some("race") {
                self.posts.insert(id, "a person was quicker".into());
            }
            if fault == Some("busy") {
                return answer(429, &[("retry-after", "0")], "");
            } else if seen
                .headers
                .get("if-match")
                .is_some_and(|tag| *tag != self.tag(id))
            {
                return answer(412, &[], "");
            }
            let body: BTreeMap<String, String> = serde_json::from_str(&seen.body).unwrap();
            assert_eq!(body.len(), 1);
            self.posts
                .insert(id, body["content"].replace("<script>", ""));
            self.writes += 1;
            if fault == Some("lost") {
                return Answer::HangUp;
            }
        }
        answer(200, &[("etag", &self.tag(id))], self.post(id).to_string())
    }
}

async fn blog(posts: usize) -> (Arc<Mutex<Blog>>, ChangeSet) {
    let posts = (1..=posts)
        .map(|id| (id, format!("See http://old/{id}")))
        .collect();
    let blog = Arc::new(Mutex::new(Blog {
        posts,
        ..Blog::default()
    }));
    let served = blog.clone();
    let server = Loopback::start(move |seen| served.lock().unwrap().respond(seen)).await;
    let http = Http::new([&server.host])
        .unwrap()
        .credential(Credential::bearer(&server.url("/"), TOKEN).unwrap());
    let rest = Rest::new(http.unwrap(), &server.url("/posts?status=any&page=1"))
        .unwrap()
        .item_query("context=edit");
    (
        blog,
        ChangeSet::new(
            rest.field("title", "/title/raw")
                .field("content", "/content/raw"),
        ),
    )
}

#[tokio::test]
async fn a_thousand_posts_change_once_and_come_back() -> Result<()> {
    let ((blog, posts), dir) = (blog(1000).await, tempfile::tempdir().unwrap());
    let (plan, mut expected) = (
        dir.path().join("plan.json"),
        blog.lock().unwrap().posts.clone(),
    );
    let found = posts
        .audit(|post| post.field("content").contains("http://old"))
        .await?;
    let moved = |text: &str| json!({"content": text.replace("http://old/5", "<script>/5").replace("http://old", "")});
    assert_eq!(
        posts
            .plan(
                &plan,
                found
                    .iter()
                    .map(|post| (post, moved(post.field("content"))))
            )?
            .edits
            .len(),
        1000
    );
    blog.lock()
        .unwrap()
        .posts
        .insert(1, "edited meanwhile".into());
    blog.lock()
        .unwrap()
        .faults
        .extend([(2, "race"), (3, "busy"), (4, "lost")]);

    let first = posts.apply(&plan, Mode::Commit).await?;
    assert_eq!(
        (ids(&first.skipped), ids(&first.failed), first.changed.len()),
        (vec!["1", "2"], vec!["4"], 997)
    );
    assert!(first.failed[0].reason.contains("may have been written"));
    let second = posts.apply(&plan, Mode::Commit).await?;
    assert_eq!(
        (
            second.changed.len(),
            second.already.len(),
            blog.lock().unwrap().writes
        ),
        (0, 998, 998)
    );
    assert_eq!(blog.lock().unwrap().posts[&5], "See /5");

    let undone = posts.undo(&plan).await?;
    assert!(undone.is_complete(), "{undone}");
    expected.extend([
        (1, "edited meanwhile".into()),
        (2, "a person was quicker".into()),
    ]);
    assert_eq!(blog.lock().unwrap().posts, expected);
    Ok(())
}

#[tokio::test]
async fn a_commit_waits_for_approval_and_undoing_the_run_undoes_it() -> Result<()> {
    let ((blog, posts), dir) = (blog(3).await, tempfile::tempdir().unwrap());
    blog.lock()
        .unwrap()
        .posts
        .insert(3, format!("http://old has {TOKEN}"));
    let before = blog.lock().unwrap().posts.clone();
    let plan = Mutex::new(String::new());
    let model = Scripted::from_fn(move |step, request| {
        let mut plan = plan.lock().unwrap();
        if step == 1 {
            *plan = super::tools::plan_in(&request.messages.last().unwrap().text());
        }
        Ok(match step {
            0 => Reply::call(
                "plan_posts",
                json!({"replace": [{"old": "http://old", "new": "", "field": "content"}]}),
            ),
            1 => Reply::call("apply_posts", json!({"plan": *plan})),
            2 => Reply::call("apply_posts", json!({"plan": *plan, "commit": true})),
            _ => Reply::text("Done."),
        })
    });
    let harness = Harness::builder(model.clone())
        .tools(posts.tools("posts", dir.path()))
        .build()?;
    let waiting = harness.run("Fix the links").await?;
    assert_eq!(
        (waiting.status(), blog.lock().unwrap().writes),
        (Status::Waiting, 0)
    );
    let request = &waiting.waiting_for()[0];
    assert!(
        request
            .preview
            .as_ref()
            .unwrap()
            .contains("--- 1 content\n@@ -1,1 +1,1 @@\n-See http://old/1\n+See /1\n")
    );

    harness
        .answer(waiting.run(), request.id, Said::Approve)
        .await?;
    harness.resume(waiting.run()).await?;
    assert_eq!(model.requests()[3].last_text(), "Changed: 3\n");
    assert_eq!(blog.lock().unwrap().posts[&3], format!(" has {TOKEN}"));
    assert!(!format!("{:?}", harness.journal(waiting.run()).await?).contains(TOKEN));
    assert!(harness.undo(waiting.run()).await?.is_complete());
    assert_eq!(blog.lock().unwrap().posts, before);
    Ok(())
}

#[tokio::test]
async fn pages_in_an_envelope_are_followed_and_a_wrong_shape_is_named() -> Result<()> {
    let server = Loopback::start(|seen| {
        let page = match &*seen.path {
            "/a" => json!({"data": [{"key": "x", "n": 1}], "next": "/b"}),
            "/b" => json!({"data": [{"key": "x", "n": 1}, {"key": "y", "n": 2}], "next": null}),
            _ => json!({"data": [], "next": seen.path}),
        };
        answer(200, &[], page.to_string())
    })
    .await;
    let rest = |path| {
        Rest::new(Http::new([&server.host]).unwrap(), &server.url(path))
            .unwrap()
            .field("n", "/n")
    };
    let audit = async |rest: Rest| ChangeSet::new(rest).audit(|_| true).await;
    assert_eq!(
        audit(rest("/a").id("/key").envelope("/data", "/next"))
            .await?
            .len(),
        2
    );
    for (rest, message) in [
        (rest("/a"), "has no list of items"),
        (rest("/a").envelope("/data", "/next"), "nothing at `/id`"),
        (
            rest("/loop").envelope("/data", "/next"),
            "go round in a circle",
        ),
    ] {
        assert!(
            audit(rest).await.unwrap_err().to_string().contains(message),
            "{message}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_next_page_is_found_however_its_link_is_written() -> Result<()> {
    for link in [
        "</b>; REL = Next",
        r#"</b>; title="<more>, \"then\""; rel="next""#,
        r#"</a>; title="a; rel=next"; rel=prev, </b>; rel="last next""#,
    ] {
        let server = Loopback::start(move |seen| {
            let links = [("link", link)];
            answer(
                200,
                &links[..usize::from(seen.path == "/a")],
                json!([{"id": seen.path}]).to_string(),
            )
        })
        .await;
        let rest = Rest::new(Http::new([&server.host])?, &server.url("/a"))?.field("id", "/id");
        assert_eq!(
            ChangeSet::new(rest).audit(|_| true).await?.len(),
            2,
            "{link}"
        );
    }
    Ok(())
}
