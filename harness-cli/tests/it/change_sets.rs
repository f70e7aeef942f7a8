//! `change_sets:`, in a model's hands and in a person's.

use serde_json::json;

use crate::{
    blog::{Blog, TOKEN},
    project::Project,
    server::*,
};

const POSTS: [(&str, &str); 5] = [
    ("colour one", "publish"),
    ("colour two", "publish"),
    ("colour [TODO]", "publish"),
    ("colour [TODO]", "draft"),
    ("grey", "publish"),
];

fn blog(posts: &[(&str, &str)], more: &str) -> (Blog, Project) {
    let blog = Blog::start(posts);
    let settings = format!(
        r#"change_sets:
  posts:
    url: http://{0}/api/posts?per_page=9
    credential:
      bearer: ${{BLOG_TOKEN}}
    envelope: {{items: /data}}
    fields: {{body: /body/raw, status: /status}}
    item_query: context=edit
    method: POST
    block: {{pattern: '\[TODO', field: body, when: {{status: publish}}, reason: it has a gap}}
    verify:
      page: "http://{0}/read/{{id}}"
      skip: [description, structured_data, shortcodes]
      when: {{status: publish}}
{1}"#,
        blog.host,
        more.replace("HOST", &blog.host)
    );
    let mut project = Project::new(&settings, []);
    project.env.push(("BLOG_TOKEN", TOKEN.into()));
    (blog, project)
}

/// Has run `a` audit and plan, and returns the plan's name.
fn plan(project: &Project, set: &str, flags: &str) -> String {
    project.server.script([
        call(&format!("audit_{set}"), json!({"pattern": "colour"})),
        call(
            &format!("plan_{set}"),
            json!({"replace": [{"old": "colour", "new": "color"}]}),
        ),
        say("Planned."),
    ]);
    project.harness(&format!("run -p Spell --id a {flags}"), 3);
    project.server.heard().split_once("\"Plan ").unwrap().1[..16].into()
}

#[test]
fn a_model_audits_plans_tries_and_applies_and_the_run_is_undone() {
    let (blog, mut project) = blog(&POSTS, "http: {hosts: [HOST]}");
    let plan = plan(&project, "posts", "");
    assert!(
        project.server.heard().contains("4 of 5 match")
            && project.server.heard().contains("2: it has a gap")
    );
    project.server.script([
        call(
            "http_request",
            json!({"url": format!("http://{}/api/posts", blog.host)}),
        ),
        call("apply_posts", json!({"plan": plan})),
        call("apply_posts", json!({"plan": plan, "commit": true})),
        say("Done."),
    ]);
    project.harness("send a Apply", 4).says("+color one");
    assert!(
        project.server.heard().contains("401 Unauthorized"),
        "the HTTP tool has no part in the set's credential"
    );
    assert!(
        project.server.heard().contains("Would change: 3")
            && blog.texts() == POSTS.map(|post| post.0)
    );

    blog.edit(1, "colour, by its author");
    project.harness("approve a && harness resume a", 3);
    assert_eq!(
        blog.texts(),
        [
            "color one",
            "colour, by its author",
            "colour [TODO]",
            "color [TODO]",
            "grey"
        ]
    );
    let heads = blog.heads();
    assert!(
        heads
            .iter()
            .any(|head| head.starts_with("POST /api/posts/0?context=edit "))
    );
    let pages: Vec<_> = heads
        .iter()
        .filter(|head| head.contains("/read/"))
        .collect();
    assert!(pages.len() == 1 && !pages[0].contains(TOKEN), "{pages:?}");
    assert!(!json!(project.server.requests()).to_string().contains(TOKEN));
    project.sh(&format!("grep -ra {TOKEN} .harness")).exits(1);

    let token = project.env.pop().unwrap();
    project.harness("undo a", 1).says("`BLOG_TOKEN` is not set");
    project.env.push(token);
    project.harness("undo a", 0).says("apply_posts");
    assert_eq!(
        blog.texts(),
        [
            "colour one",
            "colour, by its author",
            "colour [TODO]",
            "colour [TODO]",
            "grey"
        ]
    );
}

#[test]
fn a_person_does_the_same_with_no_model() {
    let (blog, project) = blog(&POSTS, "");
    project
        .harness("bulk posts audit 'o.r t' --field body", 0)
        .says("1 body: \"colour two\"\nItems that match: 1");
    project
        .harness("bulk post audit", 2)
        .says("Did you mean `posts`?");
    let planned = project.harness(
        r#"bulk posts plan 'my plan.json' --regex --replace '(col)our' '${1}or'"#,
        0,
    );
    let planned = planned
        .says("-colour one\n+color one")
        .says("2: it has a gap");
    let tried = project
        .sh(&planned.suggested("apply"))
        .exits(1)
        .says("Would change: 3")
        .says("Blocked: 1");
    assert_eq!(blog.texts(), POSTS.map(|post| post.0));

    blog.edit(1, "mine");
    let applied = project
        .sh(&tried.suggested("--commit"))
        .exits(1)
        .says("Changed: 2\nSkipped: 1");
    assert_eq!(
        blog.texts(),
        ["color one", "mine", "colour [TODO]", "color [TODO]", "grey"]
    );
    project.sh(&applied.suggested("undo")).exits(0);
    assert_eq!(
        blog.texts(),
        [
            "colour one",
            "mine",
            "colour [TODO]",
            "colour [TODO]",
            "grey"
        ]
    );
    assert!(project.server.requests().is_empty());
}

#[test]
fn an_edit_that_breaks_its_page_is_put_back_and_no_secret_is_printed() {
    let leaky = format!("grey, {TOKEN}");
    let (blog, mut project) = blog(&[(&leaky, "publish")], "");
    let steps = [
        "audit",
        "audit --json",
        "plan p --replace grey '<h1>grey</h1>'",
        "plan q --replace weir x --json",
    ];
    let printed = steps
        .map(|step| project.harness(&format!("bulk posts {step}"), 0).out)
        .concat();
    assert!(
        printed.contains("[secret hidden]")
            && printed.contains("reaches into a secret")
            && !printed.contains(TOKEN)
    );
    project
        .harness("bulk posts apply p --commit", 1)
        .says("it failed a check and was put back");
    assert_eq!(blog.texts(), [leaky]);

    project
        .env
        .push(("BLOG_TOKEN", "a-token-that-expired".into()));
    assert!(
        !project
            .harness("bulk posts audit", 1)
            .says("401")
            .err
            .contains("expired")
    );
}

#[test]
fn a_set_of_files_follows_the_policy_a_dry_run_and_undo() {
    let project = Project::new(
        "change_sets:\n  pages: {files: '*.md', block: 'color TODO'}\npolicy: {deny: c.md}",
        [],
    );
    let files = [
        ("a.md", "colour\r\n"),
        ("b.md", "colour TODO"),
        ("c.md", "colour"),
        ("d.txt", "colour"),
    ];
    files
        .iter()
        .for_each(|(name, text)| project.write(name, text));
    let changed = || {
        files
            .iter()
            .filter(|(name, text)| project.read(name) != *text)
            .map(|it| it.0)
            .collect::<Vec<_>>()
    };
    let plan = plan(&project, "pages", "--dry-run");
    project.server.script([
        call("apply_pages", json!({"plan": plan, "commit": true})),
        say("Done."),
    ]);
    project.harness("send a Apply", 3);
    assert!(changed().is_empty());
    project.harness("apply a", 0);
    assert_eq!(
        (changed(), project.read("a.md")),
        (vec!["a.md"], "color\r\n".into())
    );
    project.harness("undo a", 0);
    assert!(changed().is_empty());

    project.harness(
        "bulk pages plan p.json --replace colour hue && harness bulk pages apply p.json --commit",
        0,
    );
    assert_eq!(changed(), ["a.md", "b.md", "c.md"]);
    project.harness("bulk pages undo p.json", 0);
    assert!(changed().is_empty());
}

#[test]
fn a_mistake_in_a_set_names_its_line_and_key() {
    let project = Project::new("", []);
    let rest = format!(
        "url: {}\n    fields: {{status: /status}}\n    ",
        project.server.url
    );
    for (set, place, advice) in [
        (
            "batch: 5".into(),
            "7: change_sets.a.files:",
            "either `files` or a `url`",
        ),
        (
            "file: a".into(),
            "8: change_sets.a.file:",
            "Did you mean `files`?",
        ),
        (
            "files: a\n    id: /id".into(),
            "8: change_sets.a.files:",
            "need a `url`",
        ),
        (
            "files: a\n    block: [a, '(']".into(),
            "9: change_sets.a.block[1]:",
            "unclosed group",
        ),
        (
            "url: blog/posts".into(),
            "8: change_sets.a.url:",
            "https://",
        ),
        (
            format!("url: {}", project.server.url),
            "7: change_sets.a.fields:",
            "name the fields",
        ),
        (
            format!("{rest}id: slug"),
            "10: change_sets.a.id:",
            "JSON pointer",
        ),
        (
            format!("{rest}credential: {{bearer: '${{UNSET}}'}}"),
            "10: change_sets.a.credential:",
            "UNSET",
        ),
        (
            format!("{rest}block: {{pattern: a, when: {{staus: b}}}}"),
            "10: change_sets.a.block[0]:",
            "mean `status`?",
        ),
        (
            format!("{rest}verify: {{page: 'http://a.test/{{slug}}'}}"),
            "10: change_sets.a.verify:",
            "`slug`",
        ),
        (
            format!("{rest}verify: {{page: 'http://a.test/', selct: a}}"),
            "10: change_sets.a.verify:",
            "mean `select`?",
        ),
    ] {
        project.settings(&format!("change_sets:\n  a:\n    {set}"));
        project
            .harness("run task.yaml", 2)
            .says(&format!("error: harness.yaml:{place}"))
            .says(advice);
    }
    project.settings("change_sets:\n  ../a: {files: a}");
    project
        .harness("run task.yaml", 2)
        .says("harness.yaml:7")
        .says("must be up to 50");
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_folder_stands_for_the_files_in_it() {
    let project = Project::new("", []);
    for path in ["docs/a.md", "docs/old/b.md", "web/docs/c.txt"] {
        project.write(path, "colour");
    }
    for (files, found) in [
        ("docs", 2),
        ("./docs/", 2),
        ("/docs", 2),
        (".md", 2),
        ("[docs, '!./docs/old']", 1),
        ("docs/*", 1),
    ] {
        project.settings(&format!("change_sets:\n  p:\n    files: {files}"));
        project
            .harness("bulk p audit colour", 0)
            .says(&format!("Items that match: {found}"));
    }
}
