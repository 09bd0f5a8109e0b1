use std::io::{self, Write};

use super::page::TextPage;
use crate::model::Jvm;
use crate::wording::phrases;

/// A table of JVMs, with the reason under each that cannot be watched.
pub fn write_list(out: &mut impl Write, jvms: &[Jvm]) -> io::Result<()> {
    let mut page = TextPage::default();
    if jvms.is_empty() {
        page.line(0, "No JVMs found.");
    } else {
        page.line(0, row("PID", "JAVA", "USER", "WATCHABLE", "MAIN"));
    }
    for jvm in jvms {
        let version = jvm.java_version.as_deref().unwrap_or("?");
        let user = jvm.user.as_deref().unwrap_or("?");
        let main = jvm.main.as_deref().unwrap_or("?");
        let (watchable, reason) = match (&jvm.refusal, &jvm.limitation) {
            (Some(refusal), _) => ("no", Some(refusal)),
            (None, Some(limitation)) => ("partly", Some(limitation)),
            (None, None) => ("yes", None),
        };
        page.line(0, row(&jvm.pid.to_string(), version, user, watchable, main));
        if let Some(place) = place(jvm) {
            page.line(1, place);
        }
        if let Some(reason) = reason {
            page.line(1, reason);
        }
    }
    page.drain_into(out)
}

/// The pod, the unit and the container. A unit that is named after the container is left out.
fn place(jvm: &Jvm) -> Option<String> {
    let id = jvm.container_id.as_deref();
    let pod = jvm.pod.iter().map(|pod| format!("pod {}", pod.full_name()));
    let unit = jvm
        .unit
        .clone()
        .filter(|unit| id.is_none_or(|id| !unit.contains(id)));
    let places: Vec<String> = pod.chain(unit).chain(phrases::container(jvm)).collect();
    (!places.is_empty()).then(|| format!("in {}", places.join(", ")))
}

fn row(pid: &str, version: &str, user: &str, watchable: &str, main: &str) -> String {
    format!("{pid:<7}  {version:<10}  {user:<10}  {watchable:<9}  {main}")
}
