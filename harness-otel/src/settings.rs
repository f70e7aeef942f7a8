use serde::Deserialize;

/// Where telemetry goes and what it holds. What is left out comes from the `OTEL_*` variables.
///
/// Keys have no place here. They go in `OTEL_EXPORTER_OTLP_HEADERS`.
///
/// ```
/// let mut settings = harness_otel::OtelSettings::default();
/// settings.service = Some("shop".into());
/// let otel = settings.build()?;
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Deserialize, derive_more::Debug)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
// `Debug` leaves out the address, since it can hold a key.
#[debug("OtelSettings(service: {service:?}, content: {content:?})")]
pub struct OtelSettings {
    /// The receiver's address, without `/v1/traces`. The default is `http://localhost:4318`.
    pub endpoint: Option<String>,
    /// The `service.name`. The default is `harness`.
    pub service: Option<String>,
    /// Whether prompts, replies, arguments, results, evidence and error messages are sent. The default is no.
    pub content: Option<bool>,
}
