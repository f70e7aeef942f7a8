//! The `http_request` tool: allowed hosts only, with credentials that the model never sees.

mod client;
mod credential;
pub(crate) mod hosts;
mod message;
mod settings;
mod tool;
pub(crate) mod variables;

pub use client::Http;
#[cfg(feature = "mcp")]
pub(crate) use client::{builder, failed};
pub use credential::Credential;
#[cfg(feature = "mcp")]
pub(crate) use credential::secret_header;
pub(crate) use hosts::parse_url;
pub use message::{Method, Request, Response};
pub(crate) use settings::CredentialSettings;
pub use settings::HttpSettings;
pub(crate) use tool::target;
