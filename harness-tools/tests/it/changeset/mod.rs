//! Change sets: on files here, and in the modules under crashes, on a REST API and as tools.

mod crashes;
#[cfg(feature = "http")]
mod rest;
mod tools;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use harness_core::{MASK, Result};
use harness_tools::{
    Folder,
    changeset::{ChangeSet, Files, Mode, Note, Plan},
};
use tempfile::TempDir;

struct Site {
    dir: TempDir,
    pages: ChangeSet,
    plan: PathBuf,
}

impl Site {
    fn new(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let pages = ChangeSet::new(
            Files::new(Folder::open(&dir).unwrap(), ["*.md", "*.env", "!drafts"]).unwrap(),
        );
        let site = Self {
            plan: dir.path().join(".harness/plan.json"),
            pages: pages.batch(2),
            dir,
        };
        files.iter().for_each(|(path, text)| site.write(path, text));
        site
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, bytes))
            .unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.path().join(path)).unwrap()
    }

    async fn respell(&self) -> Result<Plan> {
        let found = self
            .pages
            .audit(|page| page.text().contains("colour"))
            .await?;
        self.pages.plan(
            &self.plan,
            found
                .iter()
                .map(|page| (page, page.text().replace("colour", "color"))),
        )
    }

    fn edit_plan(&self, old: &str, new: &str) {
        fs::write(
            &self.plan,
            fs::read_to_string(&self.plan).unwrap().replace(old, new),
        )
        .unwrap();
    }
}

fn ids(notes: &[Note]) -> Vec<&str> {
    notes.iter().map(|note| note.id.as_str()).collect()
}

#[tokio::test]
async fn files_are_tried_applied_and_put_back_without_losing_anyones_edit() -> Result<()> {
    const WINDOWS: &str = "\u{feff}a\r\ncolour\r\n";
    let site = Site::new(&[
        ("a.md", WINDOWS),
        ("b.md", "colour"),
        ("d/c.md", "colour"),
        ("e.md", "colour"),
    ]);
    let a = site.dir.path().join("a.md");
    fs::set_permissions(&a, fs::Permissions::from_mode(0o750)).unwrap();
    assert!(
        site.respell()
            .await?
            .to_string()
            .contains("-colour\n+color\n")
    );
    site.write("b.md", "colour, says a person");
    fs::remove_file(site.dir.path().join("e.md")).unwrap();

    let trial = site.pages.apply(&site.plan, Mode::default()).await?;
    assert_eq!(
        trial.to_string(),
        "Trial, nothing was written. Would change: 2\nSkipped: 2\n  - b.md: it has changed since the plan was made\n  \
         - e.md: it no longer exists\n"
    );
    assert_eq!(site.read("a.md"), WINDOWS);
    assert!(
        site.pages
            .undo(&site.plan)
            .await
            .unwrap_err()
            .to_string()
            .contains("has not been applied")
    );

    assert_eq!(
        site.pages.apply(&site.plan, Mode::Commit).await?.changed,
        ["a.md", "d/c.md"]
    );
    assert_eq!(
        [site.read("a.md"), site.read("b.md")],
        ["\u{feff}a\r\ncolor\r\n", "colour, says a person"]
    );
    assert_eq!(a.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    for private in ["plan.json", "plan.json.undo"] {
        assert_eq!(
            site.plan
                .with_file_name(private)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
    assert!(
        site.respell()
            .await
            .unwrap_err()
            .to_string()
            .contains("has been applied")
    );

    site.write("d/c.md", "color, and more");
    let undone = site.pages.undo(&site.plan).await?;
    assert_eq!(
        (ids(&undone.skipped), &undone.changed[..]),
        (vec!["d/c.md"], &["a.md".to_owned()][..])
    );
    assert_eq!(
        [site.read("a.md"), site.read("d/c.md")],
        [WINDOWS, "color, and more"]
    );
    assert_eq!(
        site.pages.apply(&site.plan, Mode::Commit).await?.changed,
        ["a.md"]
    );
    Ok(())
}

#[tokio::test]
async fn a_persons_revert_is_not_overwritten_and_their_same_edit_is_not_undone() -> Result<()> {
    let site = Site::new(&[("a.md", "colour"), ("b.md", "colour")]);
    site.respell().await?;
    site.write("b.md", "color");
    site.pages.apply(&site.plan, Mode::Commit).await?;
    site.write("a.md", "colour");
    assert_eq!(
        site.pages.apply(&site.plan, Mode::Commit).await?.already,
        ["a.md", "b.md"]
    );
    let (pages, plan) = (site.pages.clone(), site.plan.clone());
    tokio::spawn(async move { pages.undo(plan).await })
        .await
        .unwrap()?;
    assert_eq!([site.read("a.md"), site.read("b.md")], ["colour", "color"]);
    Ok(())
}

#[tokio::test]
async fn only_the_chosen_files_are_reached_whatever_the_plan_says() -> Result<()> {
    let closed = [
        "AGENTS.md",
        "prod.env",
        "drafts/x.md",
        "other.txt",
        ".git/x.md",
        "node_modules/x.md",
    ];
    let site = Site::new(&closed.map(|path| (path, "colour")));
    site.write("a.md", "colour");
    site.write("binary.md", b"colour\0");
    std::os::unix::fs::symlink("other.txt", site.dir.path().join("link.md")).unwrap();
    for path in closed.into_iter().chain(["link.md", "../a.md"]) {
        fs::remove_file(site.plan.with_extension("json.undo")).ok();
        assert_eq!(site.respell().await?.edits.len(), 1);
        site.edit_plan("a.md", path);
        assert_eq!(
            ids(&site.pages.apply(&site.plan, Mode::Commit).await?.failed),
            [path]
        );
    }
    assert!(closed.iter().all(|path| site.read(path) == "colour"));
    site.write("latin.md", b"colour \xe9");
    assert!(
        site.pages
            .audit(|_| true)
            .await
            .unwrap_err()
            .to_string()
            .contains("`latin.md` is not UTF-8")
    );
    Ok(())
}

#[tokio::test]
async fn rules_hold_when_planning_and_again_for_an_edited_plan() -> Result<()> {
    let mut site = Site::new(&[
        ("a.md", "colour TODO"),
        ("b.md", "colour b"),
        ("c.md", "colour c"),
    ]);
    site.pages = site.pages.block(|page| {
        page.text()
            .contains("TODO")
            .then(|| "it has a placeholder".into())
    });
    assert_eq!(ids(&site.respell().await?.blocked), ["a.md"]);
    site.edit_plan("color b", "TODO");
    site.edit_plan("color c", MASK);
    let report = site.pages.apply(&site.plan, Mode::Commit).await?;
    assert_eq!(
        (ids(&report.blocked), report.changed.len()),
        (vec!["a.md", "b.md", "c.md"], 0)
    );
    Ok(())
}

#[tokio::test]
async fn an_item_that_fails_its_check_is_put_back_and_a_failed_batch_ends_the_work() -> Result<()> {
    let mut site =
        Site::new(&["a.md", "b.md", "c.md", "d.md", "e.md"].map(|path| (path, "colour")));
    site.pages = site.pages.verify(async |page| {
        if page.id == "a.md" {
            Ok(())
        } else {
            Err("no heading".into())
        }
    });
    site.respell().await?;
    let report = site.pages.apply(&site.plan, Mode::Commit).await?;
    assert_eq!(
        (ids(&report.failed), &report.untried[..]),
        (vec!["b.md", "c.md", "d.md"], &["e.md".to_owned()][..])
    );
    assert_eq!(
        report.failed[0].reason,
        "it failed a check and was put back: no heading"
    );
    assert_eq!([site.read("a.md"), site.read("b.md")], ["color", "colour"]);
    Ok(())
}

#[tokio::test]
async fn a_verifier_can_check_each_item() -> Result<()> {
    let mut site = Site::new(&["a.md", "b.md", "c.md"].map(|path| (path, "colour")));
    let is_a = harness_core::check(|id: String| async move { id == "a.md" });
    site.pages = site.pages.verify_with(is_a, |page| {
        (page.id != "c.md").then(|| ("is_a", &page.id).into())
    });
    site.respell().await?;
    site.pages.apply(&site.plan, Mode::Commit).await?;
    assert_eq!(
        ["a.md", "b.md", "c.md"].map(|path| site.read(path)),
        ["color", "colour", "color"]
    );
    Ok(())
}

#[tokio::test]
async fn a_plan_saved_by_an_editor_works_and_a_wrong_one_says_why() -> Result<()> {
    let site = Site::new(&[("a.md", "colour"), ("b.md", "colour")]);
    let plan = site.respell().await?;
    let json = fs::read_to_string(&site.plan).unwrap();
    fs::write(
        &site.plan,
        format!("\u{feff}{}", json.replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(Plan::read(&site.plan)?, plan);
    for (old, new, message) in [
        ("\"after\"", "\"aftr\"", "unknown field `aftr`"),
        ("b.md", "a.md", "`a.md` is edited twice"),
        ("\"color\"", "{\"a\": 1}", "must have the same fields"),
        (
            "files in ",
            "files in /elsewhere",
            "the plan is for files in /elsewhere",
        ),
    ] {
        fs::write(&site.plan, json.replace(old, new)).unwrap();
        let error = site
            .pages
            .apply(&site.plan, Mode::Commit)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("plan.json: ") && error.contains(message),
            "{error}"
        );
    }
    fs::write(&site.plan, "my notes").unwrap();
    assert!(
        site.respell()
            .await
            .unwrap_err()
            .to_string()
            .contains("not a plan is in the way")
    );
    Ok(())
}
