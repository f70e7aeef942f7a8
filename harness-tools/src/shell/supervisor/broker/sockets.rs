//! Lets a command connect only to the servers that its run has started, and to Unix sockets that it sees.
//!
//! To connect a socket, the broker needs a descriptor for it, and Docker forbids `pidfd_getfd`. So the broker makes
//! each socket, and keeps a copy until it listens or is connected.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use super::{Answer, Broker, Caller, Peers, calls::Follow, resolve::link_to, tree::Access};

/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

pub(super) struct Sockets {
    network: bool,
    peers: Peers,
    held: Held,
}

/// The broker's copies, by inode. A thread that waits for a connection gives up its copy once it has one.
#[derive(Clone, Default)]
struct Held(Arc<Mutex<HashMap<u64, Arc<Socket>>>>);

impl Held {
    fn all(&self) -> MutexGuard<'_, HashMap<u64, Arc<Socket>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, inode: u64) -> Option<Arc<Socket>> {
        self.all().get(&inode).cloned()
    }
}

enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    /// A Unix socket's name that is not a file. It begins with a zero.
    Abstract(Vec<u8>),
    Other,
}

impl Sockets {
    pub(super) fn new(network: bool, peers: Peers) -> Self {
        Self {
            network,
            peers,
            held: Held::default(),
        }
    }

    /// The inode of the socket in the call's first argument.
    fn inode(caller: &Caller) -> io::Result<u64> {
        let link = link_to(caller, caller.argument(0) as i32).read_link();
        Ok(socket_inode(&link.map_err(|_| Errno::BADF)?).ok_or(Errno::NOTSOCK)?)
    }

    pub(super) fn listen(&mut self, caller: &Caller) -> io::Result<Answer> {
        let inode = Self::inode(caller)?;
        // Any other socket listens already, or cannot.
        let Some(socket) = self.held.get(inode) else {
            return Ok(Answer::Continue);
        };
        socket.listen(caller.argument(1) as i32)?;
        self.peers.add_server(&socket)?;
        self.held.all().remove(&inode);
        Ok(Answer::DONE)
    }

    fn permit(&self, address: SocketAddr) -> io::Result<()> {
        // Another loopback address may be translated, as Docker's name server is.
        let is_local = match address.ip().to_canonical() {
            IpAddr::V4(ip) => ip.is_unspecified() || matches!(ip.octets(), [127, 0, 0 | 1, 1]),
            IpAddr::V6(ip) => ip.is_unspecified() || ip.is_loopback(),
        };
        if self.network || (is_local && self.peers.has_servers(&tcp_listeners(address.port())?)) {
            Ok(())
        } else {
            Err(if is_local {
                Errno::CONNREFUSED
            } else {
                Errno::NETUNREACH
            }
            .into())
        }
    }
}

impl Broker {
    pub(super) fn create_socket(&mut self, caller: &Caller) -> io::Result<Answer> {
        let [domain, flags, protocol] = [0, 1, 2].map(|index| caller.argument(index) as i32);
        let kind = flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let network = self.sockets.network;
        // A datagram carries its address in memory, in a call that cannot be made for the command.
        match (domain, kind, protocol) {
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE | libc::NETLINK_SOCK_DIAG) => {
                return Ok(Answer::Continue);
            }
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => {}
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM | libc::SOCK_DGRAM, _)
                if network => {}
            _ => return Err(Errno::PROTONOSUPPORT.into()),
        }
        let socket = Socket::new(domain.into(), kind.into(), Some(protocol.into()))?;
        socket.set_nonblocking(flags & libc::SOCK_NONBLOCK != 0)?;
        if domain != libc::AF_UNIX && !network {
            // The command cannot undo this, so even a server on 0.0.0.0 is out of the network's reach.
            socket.bind_device(Some(b"lo"))?;
        }
        if self.sockets.held.all().len() % 64 == 63 {
            self.drop_closed_sockets();
        }
        let file = socket.try_clone()?.into();
        self.sockets
            .held
            .all()
            .insert(rustix::fs::fstat(&socket)?.st_ino, socket.into());
        Ok(Answer::Descriptor {
            file,
            closes_on_exec: flags & libc::SOCK_CLOEXEC != 0,
        })
    }

    /// The broker's copy of a socket that the command has closed would keep its address in use.
    fn drop_closed_sockets(&mut self) {
        let members = self.family.members();
        let tables = members
            .iter()
            .filter_map(|member| fs::read_dir(format!("/proc/{}/fd", member.id)).ok());
        let links = tables
            .flatten()
            .filter_map(|entry| entry.ok()?.path().read_link().ok());
        let open: HashSet<_> = links.filter_map(|link| socket_inode(&link)).collect();
        self.sockets
            .held
            .all()
            .retain(|inode, _| open.contains(inode));
    }

    pub(super) fn bind(&mut self, caller: &Caller) -> io::Result<Answer> {
        let Address::Path(path) = read_address(caller)? else {
            if self.sockets.held.all().len() > 1 {
                self.drop_closed_sockets();
            }
            // If the address turns into a path meanwhile, Landlock refuses to make the file.
            return Ok(Answer::Continue);
        };
        let socket = self
            .sockets
            .held
            .get(Sockets::inode(caller)?)
            .ok_or(Errno::INVAL)?;
        let place = self.resolve(caller, libc::AT_FDCWD, &path, Follow::Name)?;
        if place.exists() {
            return Err(Errno::ADDRINUSE.into());
        }
        let (parent, name) = self.new_name(&place)?;
        // A program may ask the socket for its path and connect to that, so it gets a real one if that fits.
        let address =
            SockAddr::unix(&place.real).or_else(|_| SockAddr::unix(parent.path().join(name)))?;
        socket.bind(&address)?;
        Ok(Answer::DONE)
    }

    pub(super) fn connect(&mut self, caller: &Caller) -> io::Result<Answer> {
        let inode = Sockets::inode(caller)?;
        let socket = self.sockets.held.get(inode).ok_or(Errno::ISCONN)?;
        let mut pinned = None;
        let address = match read_address(caller)? {
            Address::Internet(address) if socket.domain()? != Domain::UNIX => {
                self.sockets.permit(address)?;
                address.into()
            }
            Address::Path(path) => {
                let place = self
                    .resolve(caller, libc::AT_FDCWD, &path, Follow::Yes)?
                    .existing()?;
                if !matches!(place.access, Access::Read | Access::Write) {
                    return Err(Errno::CONNREFUSED.into());
                }
                SockAddr::unix(pinned.insert(place.pin()?).path())?
            }
            Address::Abstract(name) => {
                if !self.sockets.network
                    && !self.sockets.peers.has_servers(&abstract_listeners(&name)?)
                {
                    return Err(Errno::CONNREFUSED.into());
                }
                SockAddr::unix(OsStr::from_bytes(&name))?
            }
            _ => return Err(Errno::AFNOSUPPORT.into()),
        };
        let is_stream = socket.r#type()? != Type::DGRAM;
        let blocks = is_stream && !socket.nonblocking()?;
        let held = self.sockets.held.clone();
        let connect = move || {
            let _until_connected = pinned;
            let connected = socket.connect(&address);
            let is_refused = connected
                .as_ref()
                .is_err_and(|error| error.raw_os_error() != Some(libc::EINPROGRESS));
            if is_stream && !is_refused {
                held.all().remove(&inode);
            }
            connected.map(|()| Answer::DONE)
        };
        if blocks {
            Ok(Answer::Blocking(Box::new(connect)))
        } else {
            connect()
        }
    }
}

fn socket_inode(link: &Path) -> Option<u64> {
    link.to_str()?
        .strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()
}

fn read_address(caller: &Caller) -> io::Result<Address> {
    let length =
        u64::from(caller.argument(2) as u32).min(size_of::<libc::sockaddr_storage>() as u64);
    let bytes = caller.read(caller.argument(1), length)?;
    let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
    let port = u16::from_be_bytes(field(rest, 0).unwrap_or_default());
    Ok(match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_INET, _) => Address::Internet((field::<4>(rest, 2)?, port).into()),
        (libc::AF_INET6, _) => {
            let ip = Ipv6Addr::from(field::<16>(rest, 6)?);
            let scope = u32::from_ne_bytes(field(rest, 22).unwrap_or_default());
            Address::Internet(SocketAddrV6::new(ip, port, 0, scope).into())
        }
        (libc::AF_UNIX, [0, ..]) => Address::Abstract(rest.into()),
        (libc::AF_UNIX, [_, ..]) => {
            let path = rest.split(|byte| *byte == 0).next().unwrap_or_default();
            Address::Path(OsStr::from_bytes(path).into())
        }
        _ => Address::Other,
    })
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .ok_or(Errno::INVAL)
}

/// The inodes of the machine's sockets that listen on a port. The kernel lists those that listen first.
fn tcp_listeners(port: u16) -> io::Result<Vec<u64>> {
    let suffix = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let file = match File::open(table) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line?;
            let columns: Vec<_> = line.split_whitespace().collect();
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = columns[..] else {
                break;
            };
            if local.ends_with(&suffix) {
                inodes.push(inode.parse().unwrap_or_default());
            }
        }
    }
    Ok(inodes)
}

/// The same for an abstract name, in which the table writes each zero as `@`. A connection has the name too.
fn abstract_listeners(name: &[u8]) -> io::Result<Vec<u64>> {
    let shown = name
        .iter()
        .map(|byte| if *byte == 0 { b'@' } else { *byte });
    let suffix: Vec<_> = [b' '].into_iter().chain(shown).collect();
    let table = fs::read("/proc/net/unix")?;
    let rows = table
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.strip_suffix(&suffix[..]));
    let listeners = rows.filter_map(|row| {
        let columns: Vec<_> = str::from_utf8(row).ok()?.split_whitespace().collect();
        match columns[..] {
            [_, _, _, "00010000", _, _, inode] => inode.parse().ok(),
            _ => None,
        }
    });
    Ok(listeners.collect())
}
