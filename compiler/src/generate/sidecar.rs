//! A Kubernetes example for each proxy. Those of one protocol find each other by their Services.

use serde::Serialize;
use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use super::names;

/// Leaves room in a name of 63 characters for the role, and for what Kubernetes appends.
const MAX_PART: usize = 24;
const FIRST_LOCAL_PORT: usize = 7201;

/// How the example carries one kind of traffic to a role.
struct Carrier {
    name: &'static str,
    scheme: &'static str,
    /// Where the role's proxy listens to its peers.
    port: u16,
    /// Where its program listens to the proxy.
    program: u16,
    /// Whether a route's half on this side of a proxy is of this kind.
    reaches: fn(side: &Ir, callee: RoleId) -> bool,
}

const DECLARED: Carrier = Carrier {
    name: "calls",
    scheme: "",
    port: 7001,
    program: 8080,
    reaches: |side, callee| {
        let mut exchanges = side.wires.iter().flat_map(|wire| &wire.exchanges);
        exchanges.any(|exchange| exchange.callee == callee)
    },
};

const SESSION_WIRE: Carrier = Carrier {
    name: "session-wire",
    scheme: "https://",
    port: 7100,
    program: 8081,
    reaches: |side, callee| {
        let mut peers = side.unlinked_peers().into_iter();
        peers.any(|peer| callee == peer || callee == side.monitor.role)
    },
};

#[derive(Default, Serialize)]
pub struct Sidecar {
    name: String,
    image: String,
    binary: String,
    routes: Vec<Route>,
    /// What the program must do, in sentences.
    hints: Vec<String>,
    /// Those of its Service.
    ports: Vec<Port>,
    /// The session wire crosses the network, which takes certificates.
    authenticates: bool,
}

#[derive(Serialize)]
struct Route {
    callee: String,
    listen: String,
    upstream: String,
}

#[derive(Serialize)]
struct Port {
    name: &'static str,
    port: u16,
}

impl Sidecar {
    pub fn new(ir: &Ir, binary: &str) -> Sidecar {
        let mut sidecar = Sidecar {
            name: name_of(ir, ir.monitor.role),
            image: image(&ir.protocol),
            binary: binary.into(),
            authenticates: (SESSION_WIRE.reaches)(ir, ir.monitor.role),
            ..Sidecar::default()
        };
        let component = ir.component_side();
        let program = component.as_ref().unwrap_or(ir);
        for callee in (0..ir.monitor.roles.len() as u32).map(RoleId) {
            let mut name = ir.monitor.role_name(callee).to_owned();
            for carrier in [DECLARED, SESSION_WIRE] {
                let [outside, inside] = [ir, program].map(|side| (carrier.reaches)(side, callee));
                if outside || inside {
                    sidecar.add_route(ir, callee, &name, &carrier, outside, inside);
                    name += "/session";
                }
            }
        }
        sidecar
    }

    /// `outside` and `inside` say whether it has a half towards the network and the program.
    fn add_route(
        &mut self,
        ir: &Ir,
        callee: RoleId,
        name: &str,
        carrier: &Carrier,
        outside: bool,
        inside: bool,
    ) {
        let Carrier { scheme, port, .. } = *carrier;
        let half = |is_used, address| if is_used { address } else { "-".to_owned() };
        let (listen, upstream, hint);
        if callee == ir.monitor.role {
            listen = half(outside, format!("{scheme}0.0.0.0:{port}"));
            upstream = half(inside, format!("127.0.0.1:{}", carrier.program));
            hint = format!("It listens on {upstream}.");
            let name = carrier.name;
            self.ports.extend(outside.then_some(Port { name, port }));
        } else {
            let local = FIRST_LOCAL_PORT + self.routes.len();
            listen = half(inside, format!("127.0.0.1:{local}"));
            upstream = half(outside, format!("{scheme}{}:{port}", name_of(ir, callee)));
            hint = format!("It reaches {} at {listen}.", ir.monitor.role_name(callee));
        }
        self.hints.extend(inside.then_some(hint));
        self.routes.push(Route {
            callee: name.into(),
            listen,
            upstream,
        });
    }
}

pub fn image(protocol: &str) -> String {
    format!("{}-proxies", dns_label(protocol))
}

fn name_of(ir: &Ir, role: RoleId) -> String {
    let stem = names::stem_of(&ir.monitor, role);
    format!("{}-{}", dns_label(&ir.protocol), dns_label(&stem))
}

/// Starts with a letter, ends with a letter or a digit, and has only those and hyphens between.
fn dns_label(name: &str) -> String {
    let letters = name.chars().map(|c| match c.is_ascii_alphanumeric() {
        true => c.to_ascii_lowercase(),
        false => '-',
    });
    let mut label: String = letters.take(MAX_PART).collect();
    if !label.starts_with(|c: char| c.is_ascii_alphabetic()) {
        label.insert(0, 'x');
    }
    if label.ends_with('-') {
        label.push('x');
    }
    label
}
