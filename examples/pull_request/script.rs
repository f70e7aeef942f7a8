//! The replies of the scripted model.

use harness_core::{json, model::Reply, testing::Scripted};

use crate::release::BRANCH;

/// Gets the boundary wrong, claims to be done, and repairs it. The last two replies are the reviewer's.
pub fn feature() -> Scripted {
    let edit = |old: &str, new: &str| {
        Reply::call(
            "edit_file",
            json!({"path": "src/lib.rs", "old": old, "new": new}),
        )
    };
    let review =
        json!({"looked_for": "a wrong boundary, and floats", "problems": [], "verdict": "accept"});
    Scripted::new([
        edit("subtotal == 0", "subtotal == 0 || subtotal > 5000"),
        Reply::text("Shipping is now free from $50."),
        edit("> 5000", ">= 5000"),
        Reply::text("An order of exactly $50 now ships free too."),
        Reply::call("read_file", json!({"path": "src/lib.rs"})),
        Reply::text(review.to_string()),
    ])
}

pub fn release() -> Scripted {
    let title = "Make shipping free from $50";
    Scripted::new([
        Reply::call("git_branch", json!({"name": BRANCH})),
        Reply::call("git_commit", json!({"message": title, "paths": ["src"]})),
        Reply::call("git_push", json!({"branch": BRANCH})),
        Reply::call("open_pull_request", json!({"title": title})),
        Reply::call("deploy", json!({})),
        Reply::text("The pull request is open, and its branch is on staging."),
    ])
}
