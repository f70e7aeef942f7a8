//! [`Http`] as the gateway sees it.

use std::time::Duration;

use harness_core::{
    Context, MASK, Output, Risk, ToolError, ToolSpec, json,
    tool::{Target, TypedTool},
};

use super::{Http, Request, hosts::host_of, parse_url};

impl TypedTool for Http {
    type Args = Request;

    fn spec(&self) -> ToolSpec {
        let mut description = format!("Send an HTTP request. Allowed hosts: {}.", self.hosts);
        for credential in &self.credentials {
            description += &format!(
                " Requests under {} are signed in for you.",
                credential.scope
            );
        }
        // The client's own timeout comes first, because it knows whether the request was sent.
        ToolSpec::of::<Request>("http_request", &description)
            .timeout(self.timeout.saturating_add(Duration::from_secs(5)))
            .long_results()
    }

    async fn precondition(&self, request: Request, _: &Context) -> Result<(), ToolError> {
        if json!(request).to_string().contains(MASK) {
            return Err(ToolError::invalid(format!(
                "`{MASK}` only stands for a secret, and cannot be sent; leave it out"
            )));
        }
        self.prepare(&request).map(drop)
    }

    async fn call(&self, mut request: Request, cx: &Context) -> Result<Output, ToolError> {
        if !request.is_read()
            && !request
                .headers
                .keys()
                .any(|name| name.eq_ignore_ascii_case("idempotency-key"))
        {
            request = request.header("idempotency-key", cx.idempotency_key());
        }
        let response = self.follow(&request, Some(cx)).await?;
        let mut output = response.output()?;
        if parse_url(&request.url).is_ok_and(|url| url != response.url) {
            output.text = format!("Redirected to {}\n{}", response.url, output.text);
        }
        Ok(output)
    }

    fn risk_of(&self, request: Request) -> Option<Risk> {
        request.is_read().then_some(Risk::Read)
    }

    fn targets(&self, request: Request, _: &Context) -> Vec<Target> {
        parse_url(&request.url).iter().map(target).collect()
    }

    async fn preview(&self, request: Request, _: &Context) -> Option<String> {
        let url = parse_url(&request.url).ok()?;
        let mut preview = format!("{} {url}", request.verb());
        preview.extend(
            request
                .headers
                .iter()
                .map(|(name, value)| format!("\n{name}: {value}")),
        );
        let credentials = self
            .credentials
            .iter()
            .filter(|credential| credential.covers(&url));
        preview.extend(credentials.map(|credential| format!("\n{}: {MASK}", credential.header.0)));
        preview.extend(request.body_text().map(|body| format!("\n\n{body}")));
        Some(preview)
    }

    fn secrets(&self) -> Vec<String> {
        self.credentials
            .iter()
            .flat_map(|credential| credential.secrets.clone())
            .collect()
    }
}

/// The host of `url`, as rules know it.
pub(crate) fn target(url: &reqwest::Url) -> Target {
    Target::Host(host_of(url).into())
}
