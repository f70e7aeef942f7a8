//! `docs/guarantees.md` names only tests that exist.

use std::{fs, path::Path};

/// The source of a test module such as `gate` or `secrets::detector`.
fn source_of(root: &Path, package: &str, module: &str) -> Option<String> {
    let path = root
        .join(package)
        .join("tests/it")
        .join(module.replace("::", "/"));
    fs::read_to_string(path.with_extension("rs"))
        .or_else(|_| fs::read_to_string(path.join("mod.rs")))
        .ok()
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let page = fs::read_to_string(root.join("docs/guarantees.md")).unwrap();
    let mut named = 0;
    let mut missing = Vec::new();
    for line in page
        .lines()
        .filter(|line| line.starts_with("| ") || line.starts_with("- **More tests:**"))
    {
        // In a table, only the last cell names tests. A crate's name applies to the names after it.
        let cell = line
            .trim_end_matches(['|', ' '])
            .rsplit('|')
            .next()
            .unwrap();
        let mut package = "harness-core";
        for name in cell.split('`').skip(1).step_by(2) {
            if name.starts_with("harness-") {
                package = name;
                continue;
            }
            let is_test = name.rsplit_once("::").is_some_and(|(module, test)| {
                source_of(root, package, module)
                    .is_some_and(|source| source.contains(&format!("fn {test}(")))
            });
            named += 1;
            if !is_test && source_of(root, package, name).is_none() {
                missing.push(format!("{package} {name}"));
            }
        }
    }
    assert!(
        named > 50,
        "only {named} names were found, so the page's layout has changed"
    );
    assert!(missing.is_empty(), "these tests do not exist: {missing:#?}");
}
