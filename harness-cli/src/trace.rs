//! The `trace:` block: the tracers of the project's runs.

use std::io::Write;

use harness_core::{
    Builder, Error, Result,
    document::expand_home,
    text::printable,
    tracer::{Alerts, JsonLines},
};
use harness_otel::Otel;

use crate::{Project, notifier::Notifier, settings::TraceSettings};

impl Project {
    /// Blocks until the telemetry and notices of the runs so far have been sent, and fails if any was lost.
    /// Dropping the last clone of the project sends it too, and ends the sending.
    pub fn flush_traces(&self) -> Result<()> {
        let deliveries = std::mem::take(&mut *self.shared.deliveries.lock());
        let failure = deliveries
            .into_iter()
            .filter_map(|delivery| delivery.join().ok()?.err())
            .reduce(|first, _| first);
        self.shared.otel.get().map_or(Ok(()), Otel::flush)?;
        failure.map_or(Ok(()), |why| {
            Err(Error::Environment(format!("trace.notify failed: {why}")))
        })
    }

    pub(crate) fn with_tracers(&self, mut builder: Builder) -> Result<Builder> {
        let TraceSettings {
            json_lines,
            otlp,
            alerts,
            notify,
        } = &self.settings.trace;
        let notifier = notify.clone().map(|line| Notifier {
            line,
            deliveries: self.shared.deliveries.clone(),
        });
        builder = notifier.iter().cloned().fold(builder, Builder::tracer);
        for share in alerts {
            if !(*share > 0.0 && *share <= 1.0) {
                let problem =
                    format!("{share} is not a share above 0 and up to 1; write 80% as 0.8");
                return Err(self.error_in("trace.alerts", problem));
            }
            let notifier = notifier.clone();
            builder = builder.tracer(Alerts::at(*share, move |alert| {
                notifier
                    .iter()
                    .for_each(|notifier| notifier.send(&alert.run, &alert.to_string()));
                let _ = writeln!(
                    std::io::stderr(),
                    "alert: {}",
                    printable(&alert.to_string())
                );
            }));
        }
        if let Some(settings) = otlp {
            let otel = settings
                .build()
                .map_err(|why| self.error_in("trace.otlp", why))?;
            builder = builder.tracer(self.shared.otel.get_or_init(|| otel).tracer());
        }
        if let Some(path) = json_lines {
            let wrong =
                |why: &str| self.error_in("trace.json_lines", format!("{}: {why}", path.display()));
            let path = self.root().join(expand_home(path));
            let (folder, name) = path
                .parent()
                .zip(path.file_name())
                .ok_or_else(|| wrong("it names no file"))?;
            let path = folder
                .canonicalize()
                .map_err(|why| wrong(&why.to_string()))?
                .join(name);
            if let Ok(inside) = path.strip_prefix(self.root())
                && self.folder()?.counts(&inside.to_string_lossy())
            {
                return Err(wrong(
                    "each record would change the workspace and make the evidence stale; use .harness/trace.jsonl, \
                     or a path outside the project",
                ));
            }
            builder =
                builder.tracer(JsonLines::append(path).map_err(|why| wrong(&why.to_string()))?);
        }
        Ok(builder)
    }
}
