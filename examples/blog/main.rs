//! Bulk edits to 1,000 posts: audit, plan, trial, apply, check the live pages, and undo.

mod wordpress;

use std::path::Path;

use harness_core::{
    Answer, Contract, Criterion, Harness, Model, Receipt, Status, Verdict, check, json,
    model::Reply, testing::Scripted, text::shorten,
};
use harness_examples::{Models, Result, conclude, serve, watch};
use harness_tools::{
    changeset::{ChangeSet, Item, Rest},
    http::{Credential, Http},
};
use harness_verify::Page;
use wordpress::{BOT, OLD_LINK, Posts};

const NEW_LINK: &str = "https://blog.example/";

#[tokio::main]
async fn main() -> Result {
    let (models, posts, plans) = (
        Models::from_args(),
        wordpress::posts(),
        tempfile::tempdir()?,
    );
    let mut expected = posts.lock().await.clone();
    let (harness, receipt) = edit(models.or(script())?, &posts, plans.path()).await?;

    println!("\n== Undo\n{}", harness.undo(receipt.run()).await?);
    expected
        .entry(7)
        .and_modify(|post| post.content += AUTHORS_EDIT);
    if *posts.lock().await != expected {
        return Err("the posts are not as they were".into());
    }
    println!(
        "All {} posts are as they were, and post 7 still has its author's edit.",
        expected.len()
    );
    Ok(())
}

fn is_published(post: &Item) -> bool {
    post.field("status") == "publish"
}

fn has_placeholder(post: &Item) -> bool {
    post.field("content").contains("[AUTHOR")
}

/// The blog's posts, reached with the bot's credential, which the model never sees.
fn change_set(host: &str) -> Result<ChangeSet> {
    let site = format!("http://{host}");
    let http = Http::new([host])?.credential(Credential::basic(
        &format!("{site}/wp-json/"),
        BOT.0,
        BOT.1,
    )?)?;
    let list =
        format!("{site}/wp-json/wp/v2/posts?context=edit&status=any&per_page=100&orderby=id");
    let host = host.to_owned();
    let rest = Rest::new(http, &list)?.item_query("context=edit");
    Ok(ChangeSet::new(
        rest.field("content", "/content/raw")
            .field("status", "/status"),
    )
    .block(|post| {
        (is_published(post) && has_placeholder(post)).then(|| "its author has a gap to fill".into())
    })
    .verify_with(Page, move |post| {
        is_published(post).then(|| live_page(&host, &post.id))
    }))
}

/// The page as a visitor gets it: sound, and with the new link.
fn live_page(host: &str, id: &str) -> Criterion {
    let page = Criterion::new("page", format!("http://{host}/archives/{id}"));
    page.with("select", format!("a[href^='{NEW_LINK}']"))
        .named(format!("page {id} is sound"))
}

async fn nothing_left(posts: ChangeSet) -> harness_core::Result<Verdict> {
    let is_left = |post: &Item| {
        if is_published(post) {
            post.field("content").contains(OLD_LINK)
        } else {
            !has_placeholder(post)
        }
    };
    let left = posts.audit(is_left).await?;
    Ok(match left.first() {
        None => Verdict::pass("no published post has an old link, and no finished draft waits"),
        Some(first) => Verdict::fail(format!(
            "Posts left to do: {}. The first is {}.",
            left.len(),
            first.id
        )),
    })
}

const AUTHORS_EDIT: &str = "<p>Update: the price has dropped.</p>";

async fn edit(model: impl Model, posts: &Posts, plans: &Path) -> Result<(Harness, Receipt)> {
    let host = serve(wordpress::router(posts.clone())).await?;
    let set = change_set(&host)?;
    let harness = Harness::builder(model)
        .tools(set.tools("posts", plans))
        .verifier(
            "nothing left",
            check(move |(): ()| nothing_left(set.clone())),
        )
        .verifier("page", Page)
        .build()?;
    let page = |id| live_page(&host, id);
    let objective = format!(
        "Change links from {OLD_LINK} to {NEW_LINK}, and set the status of drafts to `publish`"
    );
    let contract = Contract::new(objective)
        .done_when("nothing left")
        .done_when(page("7"))
        .done_when(page("999"));

    println!("\n== Audit, plan and trial");
    let mut receipt = watch(harness.run(contract)).await?;
    println!("\n== Meanwhile, its author edits post 7");
    posts
        .lock()
        .await
        .entry(7)
        .and_modify(|post| post.content += AUTHORS_EDIT);

    while receipt.status() == Status::Waiting {
        for request in receipt.waiting_for() {
            println!(
                "\n== The example stands in for the editor, and approves\n{}",
                shorten(&request.to_string(), 500)
            );
            harness
                .answer(receipt.run(), request.id, Answer::Approve.by("the example"))
                .await?;
        }
        receipt = watch(harness.resume(receipt.run())).await?;
    }
    conclude(&receipt, Status::Verified)?;
    Ok((harness, receipt))
}

/// Claims to be done though a post was skipped, and plans again when the check refutes that.
fn script() -> Scripted {
    Scripted::from_fn(|step, request| {
        let mut texts = request.messages.iter().rev().map(|message| message.text());
        let plan =
            texts.find_map(|text| Some(text.strip_prefix("Plan ")?.split(' ').next()?.to_owned()));
        let replace = json!([
            {"field": "content", "old": OLD_LINK, "new": NEW_LINK},
            {"field": "status", "old": "draft", "new": "publish"},
        ]);
        Ok(match step {
            0 => Reply::call("audit_posts", json!({"pattern": OLD_LINK})),
            1 | 5 => Reply::call("plan_posts", json!({"replace": replace})),
            2 => Reply::call("apply_posts", json!({"plan": plan})),
            3 | 6 => Reply::call("apply_posts", json!({"plan": plan, "commit": true})),
            _ => Reply::text(
                "The links are changed. Post 1000 stays a draft until its author fills the gap.",
            ),
        })
    })
}

#[tokio::test]
async fn every_post_is_changed_skipped_or_blocked_and_then_restored() -> Result {
    let (model, posts, plans) = (script(), wordpress::posts(), tempfile::tempdir()?);
    let mut before = posts.lock().await.clone();
    let (harness, receipt) = edit(model.clone(), &posts, plans.path()).await?;

    let (seen, after) = (model.requests(), posts.lock().await.clone());
    assert!(
        seen[3]
            .last_text()
            .starts_with("Trial, nothing was written. Would change: 999\n")
    );
    assert!(
        seen[4]
            .last_text()
            .starts_with("Changed: 998\nSkipped: 1\n  - 7:")
    );
    assert!(
        after
            .values()
            .take(999)
            .all(|post| post.status == "publish" && post.content.contains(NEW_LINK))
    );
    assert!(after[&7].content.ends_with(AUTHORS_EDIT));
    assert_eq!(after[&1000], before[&1000]);
    assert!(!format!("{:?}", harness.journal(receipt.run()).await?).contains(BOT.1));

    assert!(harness.undo(receipt.run()).await?.is_complete());
    before
        .entry(7)
        .and_modify(|post| post.content += AUTHORS_EDIT);
    assert!(*posts.lock().await == before);
    Ok(())
}

#[tokio::test]
async fn the_api_takes_only_the_bot_and_a_draft_has_no_live_page() -> Result {
    use harness_tools::http::{Method, Request};
    let host = serve(wordpress::router(wordpress::posts())).await?;
    let visitor = Http::new([&host])?;
    let listed = visitor
        .send(&Request::new(
            Method::Get,
            format!("http://{host}/wp-json/wp/v2/posts"),
        ))
        .await?;
    assert_eq!(listed.status(), 401);
    let draft = harness_core::testing::verify(Page, live_page(&host, "1000")).await;
    assert!(
        draft
            .assert(harness_verify::Outcome::Fail)
            .evidence
            .contains("404")
    );
    Ok(())
}
