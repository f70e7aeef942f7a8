//! Runs a test of this binary as another process.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
};

use crate::shop::Shop;

/// In the child, its shop and its orders. A test that finds them plays the child's part.
pub fn orders() -> Option<(Shop, String)> {
    let folder = std::env::var_os("CHILD_FOLDER")?;
    let orders = std::env::var("CHILD_ORDERS").ok()?;
    Some((Shop::at(Path::new(&folder)), orders))
}

/// In the child, sends the parent a line.
pub fn say(line: impl std::fmt::Display) {
    println!("\nchild: {}", line.to_string().replace('\n', " "));
}

/// In the child, waits for the parent's [`Process::go`].
pub fn pause() {
    say("paused");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

pub struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Process {
    /// Starts the calling test again.
    pub fn start(shop: &Shop, orders: impl ToString) -> Self {
        Self::under(&["env"], shop, orders)
    }

    /// Starts the calling test again, as the last arguments of `wrapper`.
    pub fn under(wrapper: &[&str], shop: &Shop, orders: impl ToString) -> Self {
        let mut child = Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(std::env::current_exe().unwrap())
            .args([
                std::thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env("CHILD_FOLDER", &shop.folder)
            .env("CHILD_ORDERS", orders.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            input: child.stdin.take().unwrap(),
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
        }
    }

    /// The next line that the child says.
    pub fn hear(&mut self) -> String {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        lines
            .find_map(|line| line.strip_prefix("child: ").map(String::from))
            .expect("the child ended in silence")
    }

    pub fn paused(mut self) -> Self {
        assert_eq!(self.hear(), "paused");
        self
    }

    pub fn go(&mut self) {
        self.input.write_all(b"\n").unwrap();
    }

    #[cfg(feature = "postgres")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// The child's last word, once it has ended well.
    pub fn report(&mut self) -> String {
        let said = self.hear();
        assert!(self.wait().success());
        said
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
