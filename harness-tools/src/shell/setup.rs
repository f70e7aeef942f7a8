//! Installs a project's dependencies, and keeps them as they were installed.

use std::{env, io, path::Path};

use harness_core::{MASK, text::shorten};

use super::{SetupSettings, Shell};

/// How this machine reaches registries.
pub(super) const CONNECTION: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX NPM_CONFIG_REGISTRY npm_config_registry GOPROXY";
/// Whose certificates it trusts. Each names a file or folder.
const TRUST: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT \
    CARGO_HTTP_CAINFO";

impl Shell {
    /// Declares the commands that [`set_up`](Self::set_up) runs. Other commands then cannot change `node_modules` or
    /// a virtual environment, even with the network.
    ///
    /// ```
    /// let shell = harness_tools::Shell::default().setup(["npm ci"]);
    /// let builder = harness_core::testing::builder().tool(shell.tool());
    /// ```
    pub fn setup(self, setup: impl Into<SetupSettings>) -> Self {
        self.with(|grants| {
            grants.setup = setup.into();
            grants
                .settings
                .read
                .extend(grants.setup.write.iter().cloned());
        })
    }

    /// This shell, with the network, the registries' settings and the right to change installed packages.
    pub(super) fn installing(&self, root: &Path) -> Self {
        let setup = &self.0.setup;
        self.clone().trusting().with(|grants| {
            grants.setting_up = true;
            let settings = &mut grants.settings;
            settings.network = true;
            settings.env.extend(CONNECTION.split(' ').map(Into::into));
            settings.env.extend(setup.env.iter().cloned());
            settings.read.extend(setup.read.iter().cloned());
            settings.write.extend(setup.write.iter().cloned());
            settings.write.extend(self.packages_of_scripts(root));
        })
    }

    /// This shell, with the certificates that the machine trusts.
    pub(super) fn trusting(self) -> Self {
        self.with(|grants| {
            let settings = &mut grants.settings;
            settings.env.extend(TRUST.split(' ').map(Into::into));
            settings
                .read
                .extend(TRUST.split(' ').filter_map(env::var_os).map(Into::into));
        })
    }

    /// Runs the setup commands in `root`, with the network, and stops at the first that fails.
    ///
    /// Call it before a new run, and never before a resume: by then the model may have changed what they run.
    pub async fn set_up(&self, root: impl AsRef<Path>) -> io::Result<()> {
        let root = root.as_ref();
        let setup = &self.0.setup;
        if setup.run.is_empty() {
            return Ok(());
        }
        let shell = self.installing(root).with(|grants| {
            // The output is masked only afterwards, so the cut must be far from what is shown.
            grants.settings.keep_output = None;
        });
        let names = setup
            .env
            .iter()
            .chain(&self.0.settings.env)
            .map(String::as_str)
            .chain(CONNECTION.split(' '));
        let values: Vec<_> = names
            .filter_map(|name| env::var(name).ok())
            .filter(|value| value.len() >= 8)
            .collect();
        let mask = |text: &str| {
            values
                .iter()
                .fold(text.to_owned(), |text, value| text.replace(value, MASK))
        };
        for line in &setup.run {
            let ran = shell
                .execute(line, root, self.0.settings.timeout.0, None, None)
                .await?
                .ran;
            if !ran.success() {
                let output = mask(ran.output.trim_end());
                let output = shorten(&output, 8 << 10);
                return Err(io::Error::other(format!(
                    "the setup command `{line}` failed ({}):\n{output}",
                    ran.exit
                )));
            }
        }
        Ok(())
    }
}
