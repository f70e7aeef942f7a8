//! Receives the notifications of a sandboxed command's system calls. See seccomp_unotify(2).
//!
//! The [recorder] logs each call that is about to change a file. In namespaces the kernel then makes the call, and
//! under Landlock the [broker] does.

pub(super) mod broker;
mod caller;
pub(super) mod calls;
mod recorder;
mod repositories;

use std::{
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    thread::{self, JoinHandle},
};

use broker::Broker;
use caller::Caller;
use recorder::Recorder;

use super::{
    launch::{self, Listener, Notification},
    sandbox::Sandbox,
};
use crate::folder::authors::Watch;

/// Stops listening when it is dropped, which must be after the command has ended.
pub(super) struct Supervisor {
    socket: UnixStream,
    thread: Option<JoinHandle<Option<EventLoop>>>,
    ended: Option<EventLoop>,
    /// Kept after a stop, while the command has processes left. Their calls wait until it listens again.
    channel: Option<Channel>,
}

struct Channel {
    listener: Listener,
    broker: Option<Broker>,
}

struct EventLoop {
    channel: Channel,
    recorder: Option<Recorder>,
}

impl Supervisor {
    /// Also returns the socket through which the command sends its listener.
    pub(super) fn start(
        watch: Option<&Watch>,
        sandbox: &Sandbox,
        broker: Option<Broker>,
    ) -> io::Result<(Self, UnixStream)> {
        // The workspace is then not a mount of its own, so files could be moved and linked across its edge.
        if let Some(watch) = watch
            && let Some(above) = watch.folder().root().parent()
            && above.starts_with(&sandbox.root)
        {
            watch.write_log().mark_incomplete();
        }
        let own = watch.cloned();
        let supervisor = Self::listen(watch, sandbox, move |socket| {
            let listener = Listener::receive(socket)?;
            own.iter().for_each(|watch| watch.write_log().watched());
            Some(Channel { listener, broker })
        })?;
        let socket = supervisor.socket.try_clone()?;
        Ok((supervisor, socket))
    }

    /// Listens again to the processes that were left at the last stop, as part of the command in `sandbox`.
    pub(super) fn resume(&mut self, watch: &Watch, sandbox: &Sandbox) -> io::Result<()> {
        let channel = self.channel.take();
        *self = Self::listen(Some(watch), sandbox, |socket| {
            let Channel { listener, broker } = channel?;
            let listener = listener.until(socket);
            Some(Channel { listener, broker })
        })?;
        Ok(())
    }

    fn listen(
        watch: Option<&Watch>,
        sandbox: &Sandbox,
        channel: impl FnOnce(UnixStream) -> Option<Channel> + Send + 'static,
    ) -> io::Result<Self> {
        let (socket, ours) = UnixStream::pair()?;
        let recorder = watch.map(|watch| Recorder::new(watch, sandbox));
        let listen = move || {
            let channel = channel(ours)?;
            if channel.broker.is_some() {
                launch::lower_thread().ok()?;
            }
            let mut listening = EventLoop { channel, recorder };
            listening.serve();
            Some(listening)
        };
        let thread = thread::Builder::new()
            .name("harness-writes".into())
            .spawn(listen)?;
        Ok(Self {
            socket,
            thread: Some(thread),
            ended: None,
            channel: None,
        })
    }

    /// Whether it has found that the command has no process left, or cannot listen to the command at all.
    pub(super) fn is_finished(&self) -> bool {
        self.channel.is_none() && self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Whether it knows that the command has no process left.
    pub(super) fn has_seen_the_end(&mut self) -> bool {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            self.ended = thread.join().ok().flatten();
        }
        self.ended.is_some()
    }

    /// Stops listening, and gives what the model must be told. No process of the watch may be running.
    pub(super) fn stop(&mut self) -> Vec<String> {
        let _ = self.socket.shutdown(Shutdown::Both);
        let joined = self.thread.take().and_then(|thread| thread.join().ok()?);
        let Some(mut ended) = joined.or(self.ended.take()) else {
            return Vec::new();
        };
        let note = ended.channel.broker.as_mut().and_then(Broker::take_note);
        self.channel = Some(ended.channel).filter(|channel| channel.listener.has_callers());
        let mut notes = ended.recorder.map(Recorder::finish).unwrap_or_default();
        notes.extend(note);
        notes
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Channel {
    fn answer(&mut self, caller: &Caller) {
        match &mut self.broker {
            Some(broker) => broker.answer(caller, &self.listener),
            None => self.listener.resume(caller.0.id),
        }
    }
}

impl EventLoop {
    fn serve(&mut self) {
        loop {
            let timeout = self.recorder.as_ref().and_then(Recorder::timeout);
            let caller = match self.channel.listener.next(timeout) {
                Notification::Call(call) => Some(Caller(call)),
                Notification::Nothing => None,
                Notification::End => break,
            };
            match &mut self.recorder {
                Some(recorder) => recorder.serve(caller, &mut self.channel),
                None => caller.iter().for_each(|caller| self.channel.answer(caller)),
            }
        }
        self.recorder.iter_mut().for_each(Recorder::pause);
    }
}
