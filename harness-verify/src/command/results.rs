//! A command's test results, from its log or from the JUnit files that it writes.

use std::path::Path;

use harness_tools::Folder;

use super::execute::{Ended, Runner};
use crate::{
    evidence::{count, list},
    globs::Globs,
    log::plain,
    report::{Report, junit},
    verifier::{Halt, Judged},
    work::{Relative, lossy},
};

/// How many failures are told in full.
const MOST_TOLD: usize = 3;

/// A command that ended, and the tests that it ran, if any are known.
pub(crate) struct Tested {
    pub(crate) ended: Ended,
    pub(crate) report: Option<Report>,
}

impl Tested {
    /// Runs `line` in `folder`. Reports that are already there are removed first, so none can be planted or reused.
    pub(crate) async fn by(
        runner: &Runner<'_>,
        folder: &Folder,
        line: &str,
        reports: Option<&Relative>,
    ) -> Judged<Self> {
        let Some(glob) = reports else {
            let ended = runner.run(line).await?;
            return Ok(Self { report: Report::from_log(&ended.log), ended });
        };
        let mut old = find(folder, glob).await?;
        old.retain(|(_, text)| text.contains("<testsuite"));
        // Before a call the journal records no change, so a removal could not be undone.
        let cx = runner.work.candidate.cx();
        let is_unrecorded = cx.call().is_some() && cx.stretch().is_none() && folder.root() == runner.work.folder.root();
        if let Some((path, _)) = old.iter().find(|(path, _)| is_unrecorded && folder.counts(path)) {
            return Err(Halt::Unsure(format!(
                "`report` matches {path}, and a check before a call may not remove that; put reports in a build folder"
            )));
        }
        old.iter().try_for_each(|(path, _)| std::fs::remove_file(folder.root().join(path)))?;
        let (ended, mut report) = (runner.run(line).await?, None::<Report>);
        for (path, text) in find(folder, glob).await? {
            match junit::read(&plain(&runner.work.mask(&text), folder.root())) {
                Ok(part) => report = Some(report.unwrap_or_default().plus(part)),
                Err(_) if ended.code != 0 => {}
                Err(why) => return Err(Halt::Unsure(format!("{path} is not a JUnit report: {why}"))),
            }
        }
        if report.is_none() && ended.code == 0 {
            return Err(Halt::Fail(format!(
                "The command wrote no report at {glob}, so no test is known to have run.\n{}",
                ended.complaint(line)
            )));
        }
        Ok(Self { ended, report })
    }

    /// Why the command did not pass, led by the failing tests, or `None` if it did.
    pub(crate) async fn complaint(&self, runner: &Runner<'_>, folder: &Folder, line: &str) -> Option<String> {
        let Some(report) = self.report.as_ref().filter(|report| !report.failures.is_empty()) else {
            let lead = match &self.report {
                _ if self.ended.code != 0 => String::new(),
                Some(report) if report.unfinished => "The tests exited before they had all run to their end.\n".into(),
                Some(report) if report.has_failures() => format!("{} failed.\n", count(report.failed, "test")),
                _ => return None,
            };
            return Some(lead + &self.ended.complaint(line));
        };
        let mut parts = Vec::new();
        for failure in report.failures.iter().take(MOST_TOLD) {
            let mut source = None;
            if let Some((file, number)) = failure.place.as_ref().filter(|(file, _)| runner.work.may_quote(file)) {
                let text = lossy(&folder.read(file, 4 << 20).await.ok().flatten().unwrap_or_default());
                source = runner.work.mask(&text).lines().nth(number.saturating_sub(1)).map(String::from);
            }
            parts.push(failure.describe(source.as_deref()));
        }
        let others = list(report.failures.iter().skip(MOST_TOLD).map(|failure| format!("FAILED {}", failure.name)));
        parts
            .extend([others, format!("{report}.{}", self.ended.parts().1)].into_iter().filter(|part| !part.is_empty()));
        Some(parts.join("\n\n"))
    }
}

/// The files that match `glob`, with their text. Reports lie in build folders, which no checkpoint lists.
async fn find(folder: &Folder, glob: &str) -> Judged<Vec<(String, String)>> {
    let fixed: Vec<_> = glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
    let depth = if glob.contains("**") { 32 } else { glob.split('/').count().max(fixed.len() + 1) };
    let globs = Globs::new([format!("./{glob}")]).map_err(Halt::Unsure)?;
    let start = fixed.join("/");
    if folder.resolve(&start).map_err(|error| Halt::Fail(error.to_string()))? != start {
        return Err(Halt::Fail(format!("{start} is a link, and a report must be an ordinary file")));
    }
    let (mut todo, mut found, mut bytes) = (vec![start], Vec::new(), 0);
    while let Some(path) = todo.pop() {
        let full = folder.root().join(&path);
        let Ok(kind) = full.symlink_metadata() else { continue };
        let is_private = [".git", ".harness", "node_modules"].iter().any(|name| Path::new(&path).ends_with(name));
        if kind.is_dir() && !is_private && Path::new(&path).components().count() < depth {
            let inside = std::fs::read_dir(full)?.flatten().map(|entry| Path::new(&path).join(entry.file_name()));
            todo.extend(inside.map(|path| path.to_string_lossy().into_owned()));
        } else if kind.is_file() && globs.matches(&path) && (path == glob || path.to_lowercase().ends_with(".xml")) {
            let text = lossy(&folder.read(&path, 64 << 20).await?.unwrap_or_default());
            bytes += text.len();
            if bytes > 256 << 20 {
                return Err(Halt::Unsure(format!(
                    "the reports that match `{glob}` pass the limit of 256 MiB together"
                )));
            }
            found.push((path, text));
        }
    }
    found.sort();
    Ok(found)
}
