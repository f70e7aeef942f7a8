//! A server's URL. No message here repeats it, since it may hold a password.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{pool::explain, tls::Tls};

#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// Quoted for SQL.
    pub(super) schema: String,
    /// What messages call the database.
    pub(super) name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        Self::read(url.trim()).map_err(|why| format!("the PostgreSQL URL cannot be used: {why}"))
    }

    fn read(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it must start with `postgres://`".into());
        }
        // Otherwise a part of the password would be taken for the host or the user, which messages name.
        if url
            .split_once('@')
            .is_some_and(|(before, after)| before.contains('?') || after.contains('@'))
        {
            return Err("write `@` as `%40` and `?` as `%3F` in a name, password or option".into());
        }
        let (base, options) = url.split_once('?').unwrap_or((url, ""));
        let mut tls = Tls::default();
        let mut schema = "harness".to_owned();
        let mut others = Vec::new();
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').ok_or("an option has no `=`")?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "schema" => schema = value,
                "sslmode" => tls.mode = Some(value),
                "sslrootcert" => tls.roots = Some(value),
                "sslcert" => tls.certificate = Some(value),
                "sslkey" => tls.key = Some(value),
                _ => others.push(option),
            }
        }
        if !(1..64).contains(&schema.len()) || schema.contains(char::is_control) {
            return Err("`schema` must be 1 to 63 bytes with no control character".into());
        }
        let mut config: Config =
            format!("{base}?{}", others.join("&"))
                .parse()
                .map_err(|error| {
                    // After a bare `&`, the rest of a password would be named as an option.
                    if options.contains("password=") {
                        "an option is unknown or has a wrong value".into()
                    } else {
                        explain(&error)
                    }
                })?;
        let host = match config.get_hosts().first().ok_or("it names no host")? {
            Host::Tcp(host) => host.clone(),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        let database = config.get_dbname().or(config.get_user());
        let name = format!(
            "PostgreSQL at {host}:{port}/{}",
            database.unwrap_or_default()
        );

        // Detect a dead server early enough to retry before the operation times out.
        let timeout = Duration::from_secs(10);
        config.connect_timeout(*config.get_connect_timeout().unwrap_or(&timeout));
        config.tcp_user_timeout(*config.get_tcp_user_timeout().unwrap_or(&timeout));
        if !options.contains("keepalives") {
            config
                .keepalives_idle(timeout / 2)
                .keepalives_interval(timeout / 10);
        }
        if config.get_application_name().is_none() {
            config.application_name("harness");
        }
        let (mode, tls) = tls.connector()?;
        config.ssl_mode(mode);
        Ok(Self {
            config,
            tls,
            schema: format!("\"{}\"", schema.replace('"', "\"\"")),
            name,
        })
    }
}
