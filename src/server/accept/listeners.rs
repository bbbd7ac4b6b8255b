//! The listening sockets: those that systemd passes, and the rest of those that the policy names.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};

use socket2::{Domain, Socket, Type};

use crate::config::settings::Listeners;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8080));
/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::server) enum Role {
    Plain,
    Tls,
    Admin,
}

#[derive(Debug)]
pub(in crate::server) struct Listener {
    pub(in crate::server) socket: TcpListener,
    pub(in crate::server) address: SocketAddr,
    pub(in crate::server) role: Role,
}

impl std::fmt::Display for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.role {
            Role::Plain => write!(f, "listening on http://{}", self.address),
            Role::Tls => write!(f, "listening on https://{}", self.address),
            Role::Admin => write!(f, "admin on http://{}", self.address),
        }
    }
}

/// The sockets of socket activation, each with its `FileDescriptorName`. This changes the
/// environment, so it must run before any thread starts.
pub(in crate::server) fn inherit() -> io::Result<Vec<(TcpListener, String)>> {
    let names = std::env::var("LISTEN_FDNAMES").unwrap_or_default();
    let mut passed = listenfd::ListenFd::from_env();
    let mut sockets = Vec::new();
    for index in 0..passed.len() {
        let name = names.split(':').nth(index).unwrap_or_default();
        sockets.extend(passed.take_tcp_listener(index)?.map(|socket| (socket, name.to_owned())));
    }
    Ok(sockets)
}

/// An inherited socket stands in for every address that the policy gives on its port.
pub(in crate::server) fn open(
    wanted: &Listeners,
    inherited: Vec<(TcpListener, String)>,
) -> io::Result<Vec<Listener>> {
    let default = inherited.is_empty().then_some(DEFAULT_ADDRESS);
    let plain = wanted.plain.as_deref().unwrap_or(default.as_slice());
    let roles =
        [(plain, Role::Plain), (&wanted.tls, Role::Tls), (wanted.admin.as_slice(), Role::Admin)];
    let wanted = || {
        roles
            .iter()
            .flat_map(|&(addresses, role)| addresses.iter().map(move |&address| (address, role)))
    };
    let mut listeners = Vec::new();
    for (socket, name) in inherited {
        let address = socket.local_addr()?;
        let listed = wanted()
            .find(|(it, _)| *it == address)
            .or_else(|| wanted().find(|(it, _)| it.port() == address.port()));
        let role = match (listed, name.as_str()) {
            (Some((_, role)), _) => role,
            (None, "https") => Role::Tls,
            (None, _) if address.port() != 443 => Role::Plain,
            (None, _) => {
                return Err(io::Error::other(format!(
                    "systemd passed {address}, but `listen_tls` has no address on that port"
                )));
            }
        };
        listeners.push(Listener::new(socket, role)?);
    }
    let inherited_ports: Vec<_> =
        listeners.iter().map(|listener| listener.address.port()).collect();
    for (address, role) in
        wanted().filter(|(address, _)| !inherited_ports.contains(&address.port()))
    {
        let socket = bind(address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        listeners.push(Listener::new(socket, role)?);
    }
    if listeners.iter().all(|listener| listener.role == Role::Admin) {
        return Err(io::Error::other(
            "nothing to listen on: `listen` is empty and systemd passed no socket",
        ));
    }
    Ok(listeners)
}

impl Listener {
    fn new(socket: TcpListener, role: Role) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // Accepted sockets inherit this, which saves a system call for each.
        socket2::SockRef::from(&socket).set_tcp_nodelay(true)?;
        Ok(Self { address: socket.local_addr()?, socket, role })
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        // So that `[::]:80` and `0.0.0.0:80` can both be listed, whatever the system's default.
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
