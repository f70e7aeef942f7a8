//! Makes a module of each page, so that a new page cannot go untested.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=.");
    let here = env::current_dir()?;
    let mut pages = fs::read_dir(&here)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    pages.push(here.join("../README.md"));
    let mut modules = String::new();
    for page in pages
        .iter()
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
    {
        let name = page
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .replace('-', "_");
        writeln!(modules, "#[doc = include_str!({page:?})] mod {name} {{}}")?;
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("pages.rs"),
        modules,
    )?)
}
