//! A change set on the workspace's files, through the gateway.

use harness_core::{
    Builder, Context, Decision, MASK, Policy, Proposal, async_trait, json,
    testing::{self, Kit},
    tool::{Failure, Target},
};
use harness_tools::{
    Folder,
    changeset::{ChangeSet, Files},
};

use super::Site;

pub fn plan_in(result: &str) -> String {
    result
        .strip_prefix("Plan ")
        .unwrap_or_else(|| panic!("{result}"))[..16]
        .into()
}

fn builder(site: &Site) -> Builder {
    let tools = ChangeSet::new(Files::of_workspace(["*.md"]).unwrap())
        .tools("pages", site.dir.path().join(".harness/plans"));
    testing::builder()
        .workspace(Folder::open(&site.dir).unwrap())
        .tools(tools)
}

async fn respell(kit: &Kit) -> String {
    let replace = json!({"replace": [{"old": "(col)our", "new": "${1}or", "regex": true}]});
    plan_in(&kit.call("plan_pages", replace).await.text)
}

#[tokio::test]
async fn the_model_audits_plans_tries_commits_and_undoes() {
    let site = Site::new(&[("a.md", "one\ncolour\n"), ("b.md", "grey")]);
    let kit = Kit::new(builder(&site)).await;
    let audit = kit
        .call("audit_pages", json!({"pattern": "^col"}))
        .await
        .text;
    assert_eq!(audit, "1 of 2 match.\na.md: \"one\\ncolour\\n\"\n");
    let plan = respell(&kit).await;
    assert!(
        kit.call("apply_pages", json!({"plan": plan}))
            .await
            .text
            .starts_with("Trial")
    );
    assert_eq!(site.read("a.md"), "one\ncolour\n");

    let commit = json!({"plan": plan, "commit": true});
    let committed = kit.call("apply_pages", &commit).await;
    assert_eq!(
        (&*committed.text, committed.asked, &*site.read("a.md")),
        ("Changed: 1\n", None, "one\ncolor\n")
    );
    assert_eq!(kit.receipt().changed().len(), 1);
    assert_eq!(
        kit.call("undo_pages", json!({"plan": plan})).await.text,
        "Changed: 1\n"
    );
    assert_eq!(site.read("a.md"), "one\ncolour\n");
}

#[tokio::test]
async fn a_plan_can_be_committed_again_after_the_workspace_was_restored() {
    let site = Site::new(&[("a.md", "colour")]);
    let kit = Kit::new(builder(&site)).await;
    let commit = json!({"plan": respell(&kit).await, "commit": true});
    kit.call("apply_pages", &commit).await;
    assert_eq!(
        kit.call("apply_pages", &commit).await.text,
        "Changed: 0\nAlready so: 1\n"
    );
    site.write("a.md", "colour");
    assert_eq!(kit.call("apply_pages", &commit).await.text, "Changed: 1\n");
}

#[tokio::test]
async fn new_content_needs_the_checksum_that_the_model_saw() {
    let site = Site::new(&[("a.md", "first")]);
    let kit = Kit::new(builder(&site)).await;
    let shown = kit.call("audit_pages", json!({"ids": ["a.md"]})).await.text;
    let set = json!({"set": [{"id": "a.md", "checksum": shown["--- a.md (checksum ".len()..][..12], "content": "ours"}]});
    assert!(kit.call("plan_pages", &set).await.text.contains("+ours"));
    site.write("a.md", "theirs");
    assert_eq!(
        kit.call("plan_pages", &set).await.failure,
        Some(Failure::MissingContext)
    );
}

#[tokio::test]
async fn a_plan_serves_only_its_own_run_and_only_unaltered() {
    let site = Site::new(&[("a.md", "colour")]);
    let (kit, other) = (
        Kit::new(builder(&site)).await,
        Kit::new(builder(&site)).await,
    );
    let plan = respell(&kit).await;
    let commit = json!({"plan": plan, "commit": true});
    assert_eq!(
        other.call("apply_pages", &commit).await.failure,
        Some(Failure::MissingContext)
    );
    let file = format!(".harness/plans/pages-{plan}.json");
    site.write(&file, site.read(&file).replace("color", "spam"));
    assert_eq!(
        kit.call("apply_pages", &commit).await.failure,
        Some(Failure::MissingContext)
    );
    assert_eq!(site.read("a.md"), "colour");
}

struct Areas;

#[async_trait]
impl Policy for Areas {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        call.targets()
            .iter()
            .map(|target| self.judge(target, call.cx))
            .fold(Decision::Abstain, Decision::strictest)
    }

    fn judge(&self, target: &Target, _: &Context) -> Decision {
        let is_closed = [
            Target::Read("hidden.md".into()),
            Target::Write("fixed.md".into()),
        ]
        .contains(target);
        if is_closed {
            Decision::deny("it is closed")
        } else {
            Decision::Abstain
        }
    }
}

#[tokio::test]
async fn path_rules_hold_and_secrets_are_neither_shown_nor_altered() {
    let site = Site::new(&[
        ("hidden.md", "colour"),
        ("fixed.md", "colour"),
        ("key.md", "key: my-colour-9931"),
    ]);
    let kit = Kit::new(builder(&site).policy(Areas).secret("my-colour-9931")).await;
    assert_eq!(
        crate::untagged(kit.call("audit_pages", "{}").await.text),
        format!("2 of 2 match.\nfixed.md: \"colour\"\nkey.md: \"key: {MASK}\"\n")
    );
    assert!(
        kit.call("audit_pages", json!({"pattern": "my-c"}))
            .await
            .text
            .starts_with("0 of 2")
    );
    assert_eq!(
        kit.call("audit_pages", json!({"ids": ["hidden.md"]}))
            .await
            .failure,
        Some(Failure::Denied)
    );
    let planned = kit
        .call(
            "plan_pages",
            json!({"replace": [{"old": "colour", "new": "color"}]}),
        )
        .await
        .text;
    assert!(
        planned.contains("key.md: the replacement reaches into a secret")
            && !planned.contains("9931"),
        "{planned}"
    );
    let commit = kit
        .call(
            "apply_pages",
            json!({"plan": plan_in(&planned), "commit": true}),
        )
        .await;
    assert_eq!(
        (commit.failure, &*site.read("fixed.md")),
        (Some(Failure::Denied), "colour")
    );
}
