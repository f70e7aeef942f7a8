//! A relay in front of the test's server, which breaks one connection at a chosen moment.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

use super::{host_and_port, with_part};

#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// The statement never arrives.
    Request,
    /// The statement is committed, and its answer never arrives.
    Answer,
    /// The statement arrives when the test says, long after its sender has given the connection up.
    Delay,
}

#[derive(Default)]
pub struct Relay {
    plan: Mutex<Option<(&'static str, Loss)>>,
    deliver: Notify,
    delivered: Notify,
}

impl Relay {
    /// The relay, and the URL that leads through it.
    pub async fn before(url: &str) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Self::default());
        let through = with_part(url, "@", '/', &listener.local_addr().unwrap().to_string());
        let server = host_and_port(url).to_owned();
        let serving = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(
                    serving
                        .clone()
                        .carry(client, TcpStream::connect(&server).await.unwrap()),
                );
            }
        });
        (relay, through)
    }

    /// Breaks the next connection that carries `word`.
    pub fn lose(&self, word: &'static str, loss: Loss) {
        *self.plan.lock().unwrap() = Some((word, loss));
    }

    /// Checks that the connection was broken, and lets a delayed statement run.
    pub async fn finish(&self) {
        assert!(self.plan.lock().unwrap().is_none(), "nothing was lost");
        self.deliver.notify_waiters();
        self.delivered.notified().await;
    }

    async fn carry(
        self: Arc<Self>,
        mut client: TcpStream,
        mut server: TcpStream,
    ) -> std::io::Result<()> {
        let mut request = vec![0; 1 << 16];
        let mut answer = vec![0; 1 << 16];
        let (request, loss) = loop {
            tokio::select! {
                read = client.read(&mut request) => {
                    let request = &request[..read?];
                    let holds = |(word, _): &mut (&str, Loss)| String::from_utf8_lossy(request).contains(*word);
                    let planned = self.plan.lock().unwrap().take_if(holds);
                    match planned {
                        _ if request.is_empty() => return Ok(()),
                        Some((_, loss)) => break (request.to_vec(), loss),
                        None => server.write_all(request).await?,
                    }
                }
                read = server.read(&mut answer) => match read? {
                    0 => return Ok(()),
                    read => client.write_all(&answer[..read]).await?,
                },
            }
        };
        if let Loss::Delay = loss {
            let deliver = self.deliver.notified();
            client.shutdown().await?;
            deliver.await;
        }
        if let Loss::Answer | Loss::Delay = loss {
            server.write_all(&request).await?;
            // The server is ready for the next statement once this one has ended.
            let mut said = Vec::new();
            while !said.ends_with(b"Z\0\0\0\x05I") {
                said.push(server.read_u8().await?);
            }
        }
        self.delivered.notify_one();
        Ok(())
    }
}
