//! The Landlock backend. `.ci/shell` also runs all other tests of commands where it is the only one. Every file,
//! process and listener here is the test's own.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram, UnixListener},
    },
    process::{Command, Stdio},
};

use harness_core::{json, testing::Kit};
use harness_tools::{
    Shell,
    shell::{Backend, conformance, quote},
};

use crate::{
    commands::run,
    jobs::line,
    scene::{Scene, ok},
};

/// A shell that uses Landlock. It ends the test on a system that has none, unless `REQUIRE_SANDBOX` is set.
macro_rules! landlock {
    () => {{
        let shell = Shell::default().backend(Backend::Landlock);
        if let Some(why) = shell.why_unconfined() {
            assert!(std::env::var_os("REQUIRE_SANDBOX").is_none(), "{why}");
            return eprintln!("skipped: {why}");
        }
        shell
    }};
}

async fn works(shell: &Shell, scene: &Scene, line: &str) -> String {
    let ran = run(shell, scene, line).await;
    assert!(ran.success() && ran.confined, "{line}: {ran:?}");
    ran.output
}

async fn python(shell: &Shell, scene: &Scene, code: &str) -> String {
    let prelude = "import os, socket, threading\nfrom socket import *\n\
        def fails(call, *args):\n  try: call(*args)\n  except OSError: return\n  raise SystemExit(f'{call} {args} worked')\n";
    works(
        shell,
        scene,
        &format!("/usr/bin/python3 -c {}", quote(&[prelude, code].concat())),
    )
    .await
}

#[tokio::test]
async fn it_passes_the_conformance_suite_and_says_what_it_is() {
    let shell = landlock!();
    assert_eq!(
        shell.confinement().unwrap().to_string(),
        "Landlock and seccomp"
    );
    conformance::check(&shell, Scene::new(&[]).folder.root()).await;
}

#[tokio::test]
async fn hidden_and_protected_files_hold_however_they_are_named() {
    let shell = landlock!();
    let scene = Scene::new(&[
        (".env", "hunter2"),
        ("sub/AGENTS.md", "theirs"),
        ("../other", "hunter2"),
    ]);
    // Another name for the same file, as `.ENV` is where case is ignored.
    fs::hard_link(scene.at(".env"), scene.at("same")).unwrap();
    let before = fs::metadata(scene.at("sub/AGENTS.md")).unwrap();
    for line in [
        "cat .env",
        "cat same",
        "cat sub/../.env",
        "cat /proc/self/cwd/.env",
        "cat /proc/self/root$PWD/.env",
        "cat /proc/self/cwd/../other",
        "exec 3<sub; cat /dev/fd/3/../.env",
        "ln -s $PWD/.env /tmp/link; cat /tmp/link",
        "ln .env linked",
        "ln sub/AGENTS.md linked",
        "mv sub moved",
        "touch new; mv new sub/AGENTS.md",
        "exec 3<sub/AGENTS.md; echo >/dev/fd/3",
        "exec 3<sub/AGENTS.md; chmod 0 /dev/fd/3",
        "touch -d 2001-01-01 sub/AGENTS.md",
        "truncate -s 0 sub/AGENTS.md",
        "mknod disk c 1 3",
    ] {
        let ran = run(&shell, &scene, line).await;
        assert!(
            !ran.success() && !ran.output.contains("hunter2"),
            "{line}: {ran:?}"
        );
    }
    let after = fs::metadata(scene.at("sub/AGENTS.md")).unwrap();
    assert_eq!(scene.read("sub/AGENTS.md"), "theirs");
    assert_eq!(after.permissions(), before.permissions());
    assert_eq!(after.modified().unwrap(), before.modified().unwrap());
}

#[tokio::test]
async fn the_runs_tmp_can_be_entered_and_holds_programs() {
    let shell = landlock!();
    let scene = Scene::new(&[]);
    let name = format!("/tmp/own-{}", std::process::id());
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let make = format!(
        "mkdir {name}; cp /bin/sh {name}/; printf '#!{name}/sh -e\\necho $0 $1\\n' >{name}/script; chmod +x {name}/*"
    );
    kit.call("run_command", json!({"command": make})).await;
    let line = format!(
        "{name}/script one; cd {name} && /bin/pwd -P && ./script two; cp script /tmp/ && ls /tmp/script"
    );
    let called = kit.call("run_command", json!({"command": line})).await;
    let expected = format!("{name}/script one\n{name}\n./script two\n/tmp/script\n[exit code 0]");
    assert_eq!(called.text, expected);
    assert!(!fs::exists(name).unwrap());
}

#[tokio::test]
async fn files_behave_as_they_do_with_no_sandbox() {
    let shell = landlock!();
    let line = "umask 002; mkdir -p a/b; echo one >a/b/f; mkfifo a/pipe; (umask 077; : >a/own)
        cat a/pipe & echo piped >a/pipe; wait; cat <(echo substituted); echo to-output >/dev/stdout
        ln a/b/f a/hard; ln -s b/f a/soft; mv a/b a/c; touch -h -d 2001-01-01 a/soft; chmod +x a/hard
        cp -a a copy; cp /bin/echo tool; ./tool new-program; readlink copy/soft; stat -c %Y copy/soft
        rmdir a/c a/c/. ; rm a/c/f/; mkdir a; cat a/soft a; ln -s loop loop; cat loop; (set -C; : >a/own)
        find copy -printf '%p %y %m %n\n' | sort; exec 3>gone; rm gone; echo kept >&3; cat /dev/fd/3";
    let confined = run(&shell, &Scene::new(&[]), line).await;
    let bare = run(&Shell::default().unconfined(), &Scene::new(&[]), line).await;
    let own_output = confined.output.split("\n[sandbox]").next().unwrap();
    assert_eq!(own_output, bare.output);
}

#[tokio::test]
async fn other_processes_can_be_neither_seen_nor_signalled() {
    let shell = landlock!();
    let scene = Scene::new(&[]);
    let mut other = Command::new("/bin/sh")
        .args(["-c", "read _; exit 0"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let id = other.id();
    // In a session, only the broker stands in the way.
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let line = format!(
        "kill -9 {id} || renice 5 -p {id} || cat /proc/{id}/cmdline || cat /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ ||
        {{ sleep 1000 & kill $!; wait $!; echo own $?; }}"
    );
    let called = kit.call("run_command", json!({"command": line})).await;
    assert!(called.text.contains("own 143"), "{called:?}");
    assert!(other.wait().unwrap().success());
}

#[tokio::test]
#[ignore = "needs python3"]
async fn only_its_own_servers_can_be_reached() {
    let shell = landlock!();
    let scene = Scene::new(&[]);
    let name = format!("harness-test-{}", std::process::id());
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _path = UnixListener::bind(scene.at("../service")).unwrap();
    let _log = UnixDatagram::bind(scene.at("../log")).unwrap();
    let _name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
    let code = format!(
        r"
fails(socket().connect, ('127.0.0.1', {tcp_port}))
fails(socket().sendto, b'x', MSG_FASTOPEN, ('127.0.0.1', {tcp_port}))
fails(lambda: socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port})))
fails(socket(AF_UNIX).connect, '../service')
fails(socket(AF_UNIX).connect, '\0{name}')
fails(lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../log'))
fails(socket(AF_UNIX).bind, '../new')
fails(socket().setsockopt, SOL_SOCKET, SO_BINDTODEVICE, b'')
with socket() as free:
  free.bind(('127.0.0.1', 0)); port = free.getsockname()[1]
for family, address in [(AF_INET, ('127.0.0.1', port)), (AF_UNIX, 'own'), (AF_UNIX, '/tmp/own'), (AF_UNIX, '\0{name}-own')]:
  server, client = socket(family), socket(family)
  server.bind(address); server.listen()
  client.connect(server.getsockname()); client.send(b'+')
  print(server.accept()[0].recv(1).decode(), end='')
"
    );
    assert_eq!(python(&shell, &scene, &code).await, "++++");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_path_that_changes_during_the_call_opens_nothing_hidden() {
    let shell = landlock!();
    let scene = Scene::new(&[(".env", "hunter2"), ("open", "public")]);
    let code = r"
import ctypes, mmap
shared = mmap.mmap(-1, 4096); shared[:4] = b'open'
path = (ctypes.c_char * 5).from_buffer(shared)
if not os.fork():
  while True: shared[:4] = b'.env'; shared[:4] = b'open'
libc, seen = ctypes.CDLL(None), set()
for _ in range(3000):
  file = libc.open(path, 0)
  if file >= 0: seen.add(os.read(file, 9)); os.close(file)
print(seen - {b'public'})";
    assert_eq!(python(&shell, &scene, code).await, "set()\n");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn terminals_and_process_pools_work() {
    let shell = landlock!();
    let code = r"
import multiprocessing, pty
child, terminal = pty.fork()
if not child: os.execv('/bin/sh', ['sh', '-c', 'printf a >/dev/tty; printf b >$(tty)'])
os.wait(); print(os.read(terminal, 1) + os.read(terminal, 1))
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))";
    assert_eq!(
        python(&shell, &Scene::new(&[]), code).await,
        "b'ab'\n[1, 2]\n"
    );
}

/// With Yama, as on Ubuntu, the broker could not otherwise read the job's arguments, and it could open no file.
#[tokio::test]
async fn a_job_stays_a_descendant_of_the_harness_and_leaves_no_zombie() {
    let shell = landlock!();
    let scene = Scene::new(&[]);
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    ok(&kit, line("sleep 1000 & echo $! >job")).await;
    let parent = |id: u32| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        parent.trim().parse::<u32>().ok()
    };
    let keeper = parent(scene.read("job").trim().parse().unwrap()).unwrap();
    assert_eq!(parent(keeper), Some(std::process::id()));
    drop(kit);
    while parent(keeper).is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn gits_private_objects_and_its_borrowed_ones_are_told_apart() {
    let shell = landlock!();
    let scene = Scene::new(&[("old", "old")]);
    scene.sh("git init -q && git add old");
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let look = "old=$(git rev-parse :old | cut -c-2); mkdir $PWD/.git/objects/$old && echo own
        cd $(cat .git/objects/info/alternates) && ls $old | wc -l && { touch new 2>/dev/null || echo closed; }";
    assert_eq!(ok(&kit, line(look)).await, "own\n1\nclosed\n[exit code 0]");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn the_model_is_told_what_this_backend_lacks() {
    let shell = landlock!();
    let scene = Scene::new(&[]);
    let udp = "/usr/bin/python3 -c 'from socket import *; socket(AF_INET, SOCK_DGRAM)'";
    let ran = run(&shell, &scene, udp).await;
    assert!(ran.output.contains("but no UDP"), "{ran:?}");
    let traced = "cp /bin/true /tmp/traced; /usr/bin/python3 -c \"import ctypes, os\n\
        if os.fork(): os.wait()\nelse: ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.execv('/tmp/traced', ['traced'])\"";
    let ran = run(&shell, &scene, traced).await;
    assert!(
        ran.output.contains("Put the program in the workspace"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn signals_do_not_spoil_a_change_of_directory() {
    let shell = landlock!();
    let line = "mkdir /tmp/a; for _ in {1..300}; do /bin/true & cd /tmp/a || exit 1; done";
    works(&shell, &Scene::new(&[]), line).await;
}

#[tokio::test]
async fn a_wait_for_a_removed_fifo_does_not_stop_other_calls() {
    let shell = landlock!();
    let line = "mkfifo /tmp/p; echo hi >/tmp/p & exec 3</tmp/p; rm /tmp/p; wait
        timeout 0.2 cat /dev/fd/3; /bin/echo done";
    assert_eq!(works(&shell, &Scene::new(&[]), line).await, "done\n");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_refused_socket_can_connect_again() {
    let shell = landlock!();
    let code = "server, client = socket(AF_UNIX), socket(AF_UNIX)
server.bind('s')
refused = client.connect_ex('s')
server.listen()
print(refused, client.connect_ex('s'))";
    assert_eq!(python(&shell, &Scene::new(&[]), code).await, "111 0\n");
}

#[tokio::test]
async fn a_job_does_not_take_a_new_file_for_the_read_only_one_whose_inode_it_has() {
    let shell = landlock!();
    let scene = Scene::new(&[("AGENTS.md", "rules")]);
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let job = "(until [ -e go ]; do sleep 0.01; done; cat new >copy; touch done) &";
    ok(&kit, line(job)).await;
    fs::rename(scene.at("AGENTS.md"), scene.at("new")).unwrap();
    fs::write(scene.at("AGENTS.md"), "new rules").unwrap();
    ok(
        &kit,
        line("touch go; until [ -e done ]; do sleep 0.01; done"),
    )
    .await;
    assert_eq!(scene.read("copy"), "rules");
}
