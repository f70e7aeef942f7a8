//! The `trace:` block: who watches the project's runs.

use std::{io::Write, path::PathBuf};

use harness_core::{
    Builder, Result,
    document::one_or_many,
    family::expand_home,
    text::printable,
    tracer::{Alerts, JsonLines},
};
use harness_otel::{Otel, OtelSettings};
use serde::Deserialize;

use crate::Project;

/// The `trace:` setting.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TraceSettings {
    /// A file that gets every record as a line of JSON, relative to the project's root.
    pub(crate) json_lines: Option<PathBuf>,
    /// OpenTelemetry, which is sent only if this is set.
    pub(crate) otlp: Option<OtelSettings>,
    /// Shares of a limit, such as 0.8, at which a line goes to stderr.
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) alerts: Vec<f64>,
    /// A command that is run for each alert, and when a limit stops a run.
    pub(crate) notify: Option<String>,
}

impl Project {
    /// Blocks until the telemetry and notices of the runs so far have been sent, and fails if any was lost.
    /// Dropping the last clone of the project sends it too, and ends the sending.
    pub fn flush_traces(&self) -> Result<()> {
        let noticed = self.notices.finish();
        self.otel.get().map_or(Ok(()), Otel::flush).and(noticed)
    }

    pub(crate) fn traced(&self, mut builder: Builder) -> Result<Builder> {
        let TraceSettings { json_lines, otlp, alerts, notify } = &self.settings.trace;
        let notifier = notify.as_deref().map(|line| self.notices.by(line));
        builder = notifier.iter().cloned().fold(builder, Builder::tracer);
        for share in alerts {
            if !(*share > 0.0 && *share <= 1.0) {
                let problem = format!("trace.alerts: {share} is not a share above 0 and up to 1; write 80% as 0.8");
                return Err(self.mistake("trace", problem));
            }
            let notifier = notifier.clone();
            builder = builder.tracer(Alerts::at(*share, move |alert| {
                notifier.iter().for_each(|notifier| notifier.send(&alert.run, &alert.to_string()));
                let _ = writeln!(std::io::stderr(), "alert: {}", printable(&alert.to_string()));
            }));
        }
        if let Some(settings) = otlp {
            let otel = settings.build().map_err(|why| self.mistake("trace", format!("trace.otlp: {why}")))?;
            builder = builder.tracer(self.otel.get_or_init(|| otel).tracer());
        }
        if let Some(path) = json_lines {
            let wrong = |why: &str| self.mistake("trace", format!("trace.json_lines: {}: {why}", path.display()));
            let path = self.root().join(expand_home(path));
            let (folder, name) = path.parent().zip(path.file_name()).ok_or_else(|| wrong("it names no file"))?;
            let path = folder.canonicalize().map_err(|why| wrong(&why.to_string()))?.join(name);
            if let Ok(inside) = path.strip_prefix(self.root())
                && self.folder()?.counts(&inside.to_string_lossy())
            {
                return Err(wrong(
                    "each record would change the workspace and make the evidence stale; use .harness/trace.jsonl, \
                     or a path outside the project",
                ));
            }
            builder = builder.tracer(JsonLines::append(path).map_err(|why| wrong(&why.to_string()))?);
        }
        Ok(builder)
    }
}
