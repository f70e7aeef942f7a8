//! Workers in processes of their own: this test binary, started again.

use std::{
    process::{Child, Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;

use crate::{
    cluster::{self, Cluster},
    shop::Shop,
};

const SETTINGS: &str = "HARNESS_TEST_WORKER";

pub struct Process {
    pub name: String,
    child: Child,
}

impl Process {
    pub fn start(cluster: &Cluster, name: &str) -> Self {
        let settings =
            serde_json::to_string(&(&cluster.shop.url, &cluster.name, name, cluster.lease))
                .unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--exact", "--nocapture", "process::worker"])
            .env(SETTINGS, settings);
        Self {
            name: name.into(),
            child: command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }
}

/// SIGKILL.
impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[tokio::test]
#[ignore = "not a test: the other tests start it as a worker"]
async fn worker() {
    let Ok(settings) = std::env::var(SETTINGS) else {
        return;
    };
    let (url, queue, name, lease): (String, String, String, Duration) =
        serde_json::from_str(&settings).unwrap();
    let queue = cluster::queue(Shop::new(&url, &name).builder(), &url, &queue, lease).await;
    queue
        .worker()
        .runs_at_once(10)
        .run_until(tokio::io::stdin().read_u8())
        .await
        .unwrap();
}
