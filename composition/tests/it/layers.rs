//! Imports point down, no crate's modules form a cycle, and nothing is hidden from the documentation.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// The modules of `harness-core`, lowest layer first. `docs/architecture.md` describes them.
const LAYERS: [&str; 6] = [
    "approval budget call compaction context contract debug document error guard ids mask model money policy prompts \
     retry schema source span spec status strategy text tool trajectory unwind update_state verdict verify \
     work workspace",
    "journal",
    "live receipt state store tracer",
    "engine",
    "harness",
    "audit checkup evaluation inspect subagent testing",
];

/// Each top-level module of a crate, with the others that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

fn source_directories() -> Vec<PathBuf> {
    let is_library = |path: &PathBuf| {
        path.file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("harness-")
    };
    entries(Path::new(".."))
        .filter(is_library)
        .map(|path| path.join("src"))
        .collect()
}

/// The code at or under `path`, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).map(|entry| code(&entry)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap()
        .lines();
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(|line| [line, "\n"])
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of each path in the tree that `text` starts with, as `a` and `c` in `{a::b, c::{d, e}}`.
fn first_names(text: &str) -> Vec<&str> {
    let Some(list) = text.strip_prefix('{') else {
        return words(text).take(1).collect();
    };
    let mut names: Vec<_> = words(list).take(1).collect();
    let mut depth = 0;
    for (at, c) in list.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 && !list[at + 1..].trim_start().starts_with('}') => {
                names.extend(words(&list[at..]).next())
            }
            _ => {}
        }
    }
    names
}

/// A name that the crate's root re-exports counts as an import of the module that it comes from.
fn imports(source: &Path) -> Imports {
    let name = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let mut modules: BTreeMap<_, _> = entries(source)
        .map(|path| (name(&path), code(&path)))
        .collect();
    modules.remove("bin");
    let root = modules.remove("lib").unwrap();
    let mut homes = BTreeMap::new();
    for statement in root
        .split(';')
        .filter_map(|statement| Some(statement.split_once("use ")?.1))
    {
        let mut names = words(statement).skip_while(|word| *word == "crate");
        let module = names.next().unwrap();
        homes.extend(names.map(|name| (name, module)));
    }
    homes.extend(
        modules
            .keys()
            .map(|module| (module.as_str(), module.as_str())),
    );

    let imported_by = |module: &str, code: &str| {
        let used = code
            .split("crate::")
            .skip(1)
            .flat_map(first_names)
            .filter_map(|name| homes.get(name));
        used.filter(|home| **home != module && modules.contains_key(**home))
            .map(|home| home.to_string())
            .collect()
    };
    modules
        .iter()
        .map(|(module, code)| (module.clone(), imported_by(module, code)))
        .collect()
}

/// The modules that are in a cycle, or that import one that is.
fn cyclic(mut imports: Imports) -> Imports {
    while let Some(leaf) = imports
        .iter()
        .find(|(_, used)| used.is_empty())
        .map(|(module, _)| module.clone())
    {
        imports.remove(&leaf);
        for used in imports.values_mut() {
            used.remove(&leaf);
        }
    }
    imports
}

#[test]
fn the_imports_of_harness_core_point_down() {
    let layer = |module: &str| {
        let found = LAYERS
            .iter()
            .position(|layer| words(layer).any(|name| name == module));
        found.unwrap_or_else(|| panic!("`{module}` is in no layer"))
    };
    for (module, used) in imports(Path::new("../harness-core/src")) {
        for import in used {
            assert!(
                layer(&import) <= layer(&module),
                "`{module}` imports `{import}`, which is in a higher layer"
            );
        }
    }
}

#[test]
fn no_crate_has_a_cycle_among_its_modules() {
    let cycles = source_directories()
        .into_iter()
        .map(|source| (cyclic(imports(&source)), source));
    let cycles: Vec<_> = cycles.filter(|(cycle, _)| !cycle.is_empty()).collect();
    assert!(cycles.is_empty(), "{cycles:?}");
}

#[test]
fn nothing_is_hidden_from_the_documentation() {
    for source in source_directories() {
        assert!(
            !code(&source).contains("doc(hidden)"),
            "{} hides an item",
            source.display()
        );
    }
}

#[test]
fn a_cycle_through_a_re_export_is_found() {
    let source = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod a; mod b; mod c; pub use a::{First, Second};"),
        ("a.rs", "use crate::{c::{x, y}, b::z};"),
        ("b.rs", "fn z(_: crate::Second) {}"),
        ("c.rs", "// This only mentions crate::a."),
    ];
    for (name, text) in files {
        fs::write(source.path().join(name), text).unwrap();
    }
    assert_eq!(
        cyclic(imports(source.path()))
            .into_keys()
            .collect::<Vec<_>>(),
        ["a", "b"]
    );
}
