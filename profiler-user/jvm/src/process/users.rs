//! Names of users and groups. They come from the files, since a static binary cannot load NSS
//! modules and a directory server must not hold up an attach.

use std::fs;
use std::path::Path;

use super::roots::{host_root, read_below};

pub struct UnixUser {
    pub name: String,
    pub home: String,
    /// Those that list the user as a member.
    pub groups: Vec<u32>,
}

impl UnixUser {
    pub fn find(uid: u32) -> Option<Self> {
        let (users, groups) = (read("/etc/passwd")?, read("/etc/group")?);
        let (name, home) = entries(&users)
            .find_map(|(name, id, rest)| (id == uid).then_some((name, *rest.get(2)?)))?;
        let groups = entries(&groups).filter_map(|(_, id, rest)| match rest[..] {
            [members] => members.split(',').any(|it| it == name).then_some(id),
            _ => None,
        });
        Some(Self {
            name: name.into(),
            home: home.into(),
            groups: groups.collect(),
        })
    }
}

/// The name on the host, also when pinwatch runs in a container.
pub fn host_user_name(uid: u32) -> Option<String> {
    user_name_below(&host_root(), uid)
}

pub(super) fn user_name_below(root: &Path, uid: u32) -> Option<String> {
    name_in(&read_below(root, "/etc/passwd".as_ref())?, uid)
}

pub fn group_name(gid: u32) -> Option<String> {
    name_in(&read("/etc/group")?, gid)
}

pub fn group_id(name: &str) -> Option<u32> {
    entries(&read("/etc/group")?).find_map(|(other, id, _)| (other == name).then_some(id))
}

fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn name_in(table: &str, id: u32) -> Option<String> {
    entries(table).find_map(|(name, other, _)| (other == id).then(|| name.into()))
}

/// The name, the id and the later fields of each line. In both files a password precedes the id.
fn entries(table: &str) -> impl Iterator<Item = (&str, u32, Vec<&str>)> {
    table.lines().filter_map(|line| {
        let mut fields = line.split(':');
        let (name, id) = (fields.next()?, fields.nth(1)?.parse().ok()?);
        Some((name, id, fields.collect()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_name_by_its_id_among_odd_lines() {
        let table = b"+\n\nroot:x:0:7:\xff:/root:/bin/sh\nshop:x:7:0::/:/bin/false\n";
        let table = &String::from_utf8_lossy(table);
        assert_eq!(name_in(table, 7).as_deref(), Some("shop"));
        assert_eq!(name_in(table, 8), None);
    }
}
