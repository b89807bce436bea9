//! Names for generated files.

use sessc_ir::monitor::{Monitor, RoleId};

/// The monitor's role in lower case, fit for a file name and for Cargo.
///
/// Roles that would share a stem are numbered in the order of their declaration, so a role has the
/// same stem whichever others are compiled with it.
pub fn file_stem(monitor: &Monitor) -> String {
    stem_of(monitor, monitor.role)
}

pub fn stem_of(monitor: &Monitor, role: RoleId) -> String {
    let stem = plain(monitor.role_name(role));
    let earlier = monitor.roles.iter().take(role.index());
    match earlier.filter(|role| plain(role) == stem).count() {
        0 => stem,
        namesakes => format!("{stem}-{}", namesakes + 1),
    }
}

fn plain(role: &str) -> String {
    let lower = role.to_ascii_lowercase();
    lower.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_role_gets_a_stem_of_its_own() {
        let roles = ["Buyer", "BUYER", "buyer_2", "B'", "B_", "7"];
        let stem = |role| {
            file_stem(&Monitor {
                roles: roles.map(str::to_owned).into(),
                role: RoleId(role),
                ..Monitor::default()
            })
        };
        let stems: Vec<_> = (0..6).map(stem).collect();
        assert_eq!(stems, ["buyer", "buyer-2", "buyer_2", "b_", "b_-2", "7"]);
    }
}
