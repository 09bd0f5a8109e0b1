//! The JVM that a command is about, by its PID or by a name.

use anyhow::{Result, bail};

use super::connection::ConnectionArguments;
use super::outcome::tell;
use super::{flags, list};
use crate::model::Jvm;
use crate::wording::phrases;

#[derive(Clone)]
pub(super) enum JvmChoice {
    Pid(u32),
    Name(String),
}

impl JvmChoice {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        /// Twelve digits are the start of a container's id, as `docker ps` shows it.
        const PID_DIGITS: usize = 11;
        let digits = text.trim_start_matches(['-', '+']);
        if digits.len() <= PID_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return flags::pid(text).map(Self::Pid);
        }
        Ok(Self::Name(text.into()))
    }
}

/// The PID of the one JVM that is meant, or `None` if none was named.
pub(super) async fn resolve(
    choice: &Option<JvmChoice>,
    daemon: &ConnectionArguments,
) -> Result<Option<u32>> {
    let name = match choice {
        None => return Ok(None),
        Some(JvmChoice::Pid(pid)) => return Ok(Some(*pid)),
        Some(JvmChoice::Name(name)) => name,
    };
    let mut jvms = list::jvms(&mut daemon.connect().await?).await?;
    jvms.retain(|jvm| jvm.has_name(name));
    match &jvms[..] {
        [jvm] => Ok(Some(jvm.pid)),
        [] => bail!(
            "no JVM on this host has the pod, container, unit or main class {name}; run `pinwatch list` to see the JVMs"
        ),
        _ => {
            jvms.iter().map(describe).for_each(tell);
            bail!(
                "{name} names the {} JVMs above; give one's PID, or a longer name",
                jvms.len()
            )
        }
    }
}

fn describe(jvm: &Jvm) -> String {
    let mut parts = vec![phrases::jvm(jvm)];
    parts.extend(phrases::container(jvm).or(jvm.unit.clone()));
    parts.join("  ")
}
