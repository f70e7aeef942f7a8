//! `setup`: runs the commands that install the project's dependencies, with no run.

use harness_core::{Result, json};

use crate::{
    App,
    console::warn,
    interrupt::{self, INTERRUPTED},
};

impl App {
    pub async fn setup(&self, trust: bool) -> Result<u8> {
        let commands = &self.project.settings.setup.run;
        let report = |text: &str| self.console.result(json!({"ran": commands}), text);
        if commands.is_empty() {
            return report("There is no `setup` in harness.yaml, so nothing was run.");
        }
        if trust {
            self.project.trust_changes()?;
        }
        self.require_trust().await?;
        self.announce_setup();
        let interrupt = interrupt::catch()?;
        let Some(outcome) = interrupt
            .run_until_cancelled(self.project.set_up(None))
            .await
        else {
            return Ok(INTERRUPTED);
        };
        outcome?;
        // If a run began just now, the setup was skipped with a warning.
        let warnings = self.project.take_warnings();
        if !warnings.is_empty() {
            self.require_trust().await?;
        }
        warnings.into_iter().for_each(warn);
        report("The setup succeeded.")
    }

    async fn require_trust(&self) -> Result<()> {
        let Some(run) = self.project.run_with_untrusted_changes().await? else {
            return Ok(());
        };
        fail!(
            "`setup` has the network, and could run code that run `{run}` has changed. \
             Review the changes, then trust those of all runs so far:\n  {}\n  {} setup --trust",
            self.console.command("show", &run, "--patch"),
            self.console.program()
        )
    }

    pub fn announce_setup(&self) {
        let commands = self.project.settings.setup.run.join("\n  $ ");
        self.console.note(format!("Setting up:\n  $ {commands}"));
    }
}
