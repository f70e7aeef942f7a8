//! One tool of a server, as the gateway sees it.

use std::sync::Arc;

use harness_core::{
    Context, MASK, Output, Risk, Tool, ToolError, ToolSpec, Value, async_trait, model::Image,
    tool::Target,
};
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ErrorCode, ResourceContents},
};

use super::{
    connection::{Address, Connection, Link, transport_error},
    targets::Targets,
};

pub(super) struct Remote {
    pub(super) connection: Arc<Connection>,
    /// The server's own name for the tool.
    pub(super) name: String,
    pub(super) spec: ToolSpec,
    pub(super) targets: Targets,
    pub(super) on_demand: Option<bool>,
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn precondition(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        if self.spec.risk != Risk::Read && args.to_string().contains(MASK) {
            return Err(ToolError::invalid(format!(
                "`{MASK}` only stands for a secret, and would overwrite it"
            )));
        }
        self.targets.validate(args, cx)
    }

    /// The gateway drops this at the deadline, and rmcp then cancels the request at the server.
    async fn call(&self, args: &Value, _: &Context) -> Result<Output, ToolError> {
        let server = &self.connection.name;
        let link = self.connection.link().await;
        let link = link
            .map_err(|why| ToolError::transient(format!("The server `{server}` is down: {why}")))?;
        let request = CallToolRequestParams::new(self.name.clone());
        match link
            .service
            .call_tool(request.with_arguments(args.as_object().cloned().unwrap_or_default()))
            .await
        {
            Ok(result) => output(result),
            Err(error) => Err(failed(server, error, &link).await),
        }
    }

    fn targets(&self, args: &Value, _: &Context) -> Vec<Target> {
        // Where they cannot be told, the precondition has refused the call.
        let mut targets = self.targets.of(args).unwrap_or_default();
        if let Address::Url(url, _) = &self.connection.address {
            targets.push(crate::http::target(url));
        }
        targets
    }

    async fn preview(&self, args: &Value, _: &Context) -> Option<String> {
        Some(format!(
            "Call `{}` on the MCP server `{}` with {args:#}",
            self.name, self.connection.name
        ))
    }

    fn secrets(&self) -> Vec<String> {
        self.connection.secrets.clone()
    }
}

async fn failed(server: &str, error: ServiceError, link: &Link) -> ToolError {
    match error {
        ServiceError::McpError(error) if error.code == ErrorCode::INVALID_PARAMS => {
            ToolError::invalid(error.message)
        }
        ServiceError::McpError(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            ToolError::not_done(error.message)
        }
        error if error.is_authorization_required() => {
            ToolError::denied(format!("The server `{server}` refused the credentials."))
        }
        ServiceError::TransportSend(error) => {
            let error = transport_error(error);
            ToolError::new(
                error.failure,
                error.effect,
                format!("The server `{server}` failed: {error}"),
            )
        }
        ServiceError::TransportClosed => ToolError::maybe_done(format!(
            "The server `{server}` ended before it answered.{}",
            link.stderr_tail().await
        )),
        error => ToolError::maybe_done(format!("The server `{server}` failed: {error}")),
    }
}

fn output(result: CallToolResult) -> Result<Output, ToolError> {
    let mut output = Output::default();
    let mut parts = Vec::new();
    let has_text = result
        .content
        .iter()
        .any(|block| matches!(block, ContentBlock::Text(_)));
    // Servers repeat structured content as text, and the model need not read it twice.
    parts.extend(
        result
            .structured_content
            .filter(|_| !has_text)
            .map(|json| json.to_string()),
    );
    for block in result.content {
        match block {
            ContentBlock::Text(text) => parts.push(text.text),
            ContentBlock::Image(image) => output
                .images
                .push(Image::from_base64(&image.mime_type, image.data)),
            ContentBlock::ResourceLink(link) => {
                parts.push(format!("[link to {}: {}]", link.name, link.uri))
            }
            ContentBlock::Resource(embedded) => parts.push(match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[{uri}]\n{text}")
                }
                ResourceContents::BlobResourceContents { uri, .. } => {
                    format!("[{uri}: not text, left out]")
                }
                _ => "[a resource, left out]".into(),
            }),
            _ => parts.push("[audio or other content, left out]".into()),
        }
    }
    output.text = if parts.is_empty() {
        "The tool gave no text.".into()
    } else {
        parts.join("\n")
    };
    // The protocol has no way to say how far a failed tool got.
    if result.is_error == Some(true) {
        Err(ToolError::maybe_done(output.text))
    } else {
        Ok(output)
    }
}
