//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, on rustls.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Default)]
pub(super) struct Tls {
    pub(super) mode: Option<String>,
    pub(super) roots: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

impl Tls {
    pub(super) fn connector(&self) -> Result<(SslMode, MakeRustlsConnect), String> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let roots = self.roots.as_deref();
        let mode = self.mode.as_deref().unwrap_or(if roots == Some("system") {
            "verify-full"
        } else {
            "prefer"
        });
        let wanted =
            match mode {
                "disable" => SslMode::Disable,
                "allow" | "prefer" => SslMode::Prefer,
                "require" | "verify-ca" | "verify-full" => SslMode::Require,
                _ => return Err(
                    "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"
                        .into(),
                ),
            };
        let message = |error: Error| error.to_string();
        let verifier: Arc<dyn ServerCertVerifier> = match (mode, roots) {
            ("verify-full", None | Some("system")) => Arc::new(
                rustls_platform_verifier::Verifier::new(provider.clone()).map_err(message)?,
            ),
            (_, Some("system")) => {
                return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
            }
            ("verify-ca", None) => {
                return Err("`sslmode=verify-ca` needs a file in `sslrootcert`".into());
            }
            _ => {
                let file = roots.filter(|_| mode != "disable");
                let given = file
                    .map(|file| certificates("sslrootcert", file))
                    .transpose()?
                    .unwrap_or_default();
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(given.iter().cloned());
                let algorithms = provider.signature_verification_algorithms;
                Arc::new(Verifier {
                    given,
                    roots,
                    checks_name: mode == "verify-full",
                    algorithms,
                })
            }
        };
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config
            .map_err(message)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => config.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|why| format!("`sslkey` {key}: {why}"))?;
                config
                    .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                    .map_err(message)?
            }
            _ => return Err("`sslcert` and `sslkey` go together".into()),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok((wanted, MakeRustlsConnect::new(config)))
    }
}

fn certificates(option: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("`{option}` {file} holds no PEM certificate")),
        found => found.map_err(|why| format!("`{option}` {file}: {why}")),
    }
}

/// Checks the chain if roots were given, and the name if asked.
#[derive(Debug)]
struct Verifier {
    given: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.given.is_empty() {
            let parsed = ParsedCertificate::try_from(server)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            ) {
                // A self-signed certificate is usually marked as a CA, which rustls refuses for a server. That error
                // comes after the check of its dates, so an expired one still fails.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.given.contains(server) => {}
                outcome => outcome?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, server, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, server, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
