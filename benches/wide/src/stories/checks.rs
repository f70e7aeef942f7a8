//! Each verifier. A row is a whole run, so its check runs at the start and at the end.

use harness_cli::Project;
use harness_core::{Value, json};

use super::{code, join, path, tree, tree_patch};
use crate::{
    servers::Server,
    story::{Act, Outcome, Series, Story, call, check, story, time},
};

pub const ALL: &[Series] = &[
    Series {
        unit: "tests",
        usual: 2000,
        tell: tests,
    },
    Series {
        unit: "files",
        usual: 200,
        tell: files,
    },
    Series {
        unit: "rows",
        usual: 10_000,
        tell: rows,
    },
    Series {
        unit: "paragraphs",
        usual: 2000,
        tell: pages,
    },
    Series {
        unit: "clicks",
        usual: 3,
        tell: flow,
    },
    Series {
        unit: "checks",
        usual: 10,
        tell: group,
    },
];

/// What `cargo test` prints when every test passes, or when every test fails.
fn log(tests: usize, pass: bool) -> String {
    let (word, passed, failed) = if pass {
        ("ok", tests, 0)
    } else {
        ("FAILED", 0, tests)
    };
    let panic = |at| {
        format!("---- t{at} stdout ----\nthread 't{at}' panicked at a.rs:1:1:\n80 is not 90\n\n")
    };
    let names = join(failed, |at| format!("    t{at}\n"));
    let failures = if pass {
        String::new()
    } else {
        format!("failures:\n\n{}failures:\n{names}\n", join(tests, panic))
    };
    let lines = join(tests, |at| format!("test t{at} ... {word}\n"));
    format!(
        "running {tests} tests\n{lines}\n{failures}test result: {word}. {passed} passed; {failed} failed; 0 ignored\n"
    )
}

fn tests(n: usize) -> Story {
    let cases = join(n, |at| {
        format!(r#"<testcase classname="shop" name="t{at}"/>"#)
    });
    let failing = time("Verifier `run`: all fail", Act::Run).reply("Done.");
    let junit = json!({"run": "cp cases report.xml", "report": "report.xml"});
    story()
        .file("a.rs", code(10))
        .file("passing", log(n, true))
        .file("failing", log(n, false))
        .file("cases", format!("<testsuite>{cases}</testsuite>"))
        .then(
            check("Verifier `run`: all pass", json!({"run": "cat passing"}))
                .says(format!("{n} passed")),
        )
        .then(
            failing
                .done_when(json!({"run": "cat failing; exit 1"}))
                .journals(format!("{n} failed")),
        )
        .then(check("Verifier `run`: a JUnit report", junit).says(format!("{n} passed")))
}

fn files(n: usize) -> Story {
    let patch = |name| call(name, "apply_patch", json!({"patch": tree_patch(n)}));
    let test = format!(
        "if grep -q cost {}; then cat passing; else cat failing; exit 1; fi",
        path(0)
    );
    let accept =
        json!({"looked_for": "a wrong total", "problems": [], "verdict": "accept"}).to_string();
    let changed = json!({"changed": path(0), "only": "src/**", "max_lines": 2 * n});
    story()
        .files(tree(n))
        .file("passing", log(1, true))
        .file("failing", log(1, false))
        .then(time("", Act::Run).done())
        .then(check(
            "Verifier `run`: protected files",
            json!({"run": "cat passing", "protect": "src/**"}),
        ))
        .then(
            check(
                "Verifier `forbid`",
                json!({"forbid": "^use sqlx", "in": "src/**"}),
            )
            .says(format!("{n} files")),
        )
        .then(
            check(
                "Verifier `require`",
                json!({"require": "tax", "in": "*.rs", "each": true}),
            )
            .says(format!("{n} files")),
        )
        .then(
            patch("Verifier `changed`, after a patch to all")
                .proves(changed)
                .says(format!("{} lines", 2 * n)),
        )
        .then(time("", Act::Undo))
        .then(
            patch("Verifier `fixes`, after a patch to all")
                .proves(json!({"fixes": "t0", "command": test})),
        )
        .then(time("", Act::Undo))
        .then(
            patch("Verifier `review`, after a patch to all")
                .reply(&*accept)
                .proves(json!({"review": "Is it right?"})),
        )
}

fn rows(n: usize) -> Story {
    let row =
        |at: usize| json!({"sku": format!("A{at}"), "price": at as f64 + 0.5, "day": "2024-01-31"});
    let schema = json!({"items": {"required": ["sku"], "properties": {"price": {"minimum": 0}}}, "uniqueItems": true});
    let commands = json!({
        "copy": "cp prices.csv $SCRATCH", "dump": "cat $SCRATCH", "drop": "rm $SCRATCH",
        "up": "echo new >> $SCRATCH", "down": "sed -i '$d' $SCRATCH",
    });
    story()
        .file("prices.json", Value::from_iter((0..n).map(row)).to_string())
        .file(
            "prices.csv",
            format!(
                "SKU;Price;Day\n{}",
                join(n, |at| format!("A{at};{at},50;31.01.2024\n"))
            ),
        )
        .file("up.sql", "ALTER TABLE prices ADD currency DEFAULT 'EUR'")
        .file("down.sql", "ALTER TABLE prices DROP currency")
        .then(time(
            "",
            Act::Own(|project, n| Box::pin(database(project, n))),
        ))
        .then(time("", Act::Run).done())
        .then(check(
            "Verifier `json`",
            json!({"json": "prices.json", "schema": schema}),
        ))
        .then(check(
            "Verifier `data`",
            json!({"data": "prices.json", "source": "prices.csv", "key": "sku"}),
        ))
        .then(check(
            "Verifier `migration`",
            json!({"migration": commands}),
        ))
        .then(check(
            "Verifier `sqlite_migration`",
            json!({"sqlite_migration": "db", "up": "up.sql", "down": "down.sql"}),
        ))
}

async fn database(project: &Project, rows: usize) -> Outcome<String> {
    let sql = format!(
        "CREATE TABLE prices (sku INTEGER PRIMARY KEY, price);
         WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT INTO prices SELECT i, i + 0.5 FROM n"
    );
    Ok(rusqlite::Connection::open(project.root().join("db"))?
        .execute_batch(&sql)
        .map(|()| String::new())?)
}

fn pages(n: usize) -> Story {
    let head = r#"<meta name="description" content="Sale">
        <script type="application/ld+json">{"@context": "https://schema.org", "@type": "Article"}</script><h1>Sale</h1>"#;
    let body = join(n, |at| {
        format!("<div><p>Order {at} is on <a href=\"/orders/{at}\">its way</a>.</p></div>\n")
    });
    let page =
        json!({"page": Server::URL, "contains": format!("Order {}", n - 1), "select": "div a"});
    let draft = time("Verifier `draft`, with a gap in each", Act::Run)
        .done()
        .done_when(json!({"draft": "post.md"}));
    story()
        .file("page.html", format!("{head}{body}"))
        .file(
            "post.md",
            join(n, |at| {
                format!("Order {at} cost [TODO: the price of {at}].\n\n")
            }),
        )
        .then(check("Verifier `page`", page))
        .then(draft.says(format!("fill in {n} placeholders")))
}

fn flow(n: usize) -> Story {
    let steps = std::iter::repeat_n(json!({"click": "button"}), n)
        .chain([json!({"see": format!("{n} clicks")})]);
    let flow = json!({"flow": "cart.html", "sizes": "desktop", "steps": Value::from_iter(steps)});
    let page = r#"<script>let n = 0</script><button onclick="this.textContent = ++n + ' clicks'">Add</button>"#;
    story()
        .file("cart.html", page)
        .then(check("Verifier `flow`, in Chromium", flow))
}

fn group(n: usize) -> Story {
    let parts =
        Value::from_iter((0..n).map(|at| json!({"require": format!("total_{at} "), "in": "a.rs"})));
    story()
        .file("a.rs", code(n))
        .then(check("Verifier `all`", json!({"all": parts})))
}
