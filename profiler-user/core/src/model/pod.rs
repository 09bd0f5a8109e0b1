use serde::Serialize;

/// Where in Kubernetes a JVM runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// The container's name in the pod.
    pub container: String,
    /// The pod's name without what its controller added. `None` if Kubernetes may have cut that name.
    pub workload: Option<String>,
}

/// Kubernetes makes its random suffixes and hashes of these (`alphanums` in apimachinery's pkg/util/rand).
const SUFFIX_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
/// A generated name is cut to this length (`MaxNameLength` in apiserver's pkg/storage/names).
const LONGEST_GENERATED_NAME: usize = 63;

impl Pod {
    pub fn new(namespace: &str, name: &str, container: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            container: container.into(),
            workload: workload(name).map(str::to_owned),
        }
    }

    /// As `NAMESPACE/POD`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

fn workload(pod: &str) -> Option<&str> {
    fn without(name: &str, is_suffix: impl Fn(&str) -> bool) -> Option<&str> {
        let (stem, suffix) = name.rsplit_once('-')?;
        is_suffix(suffix).then_some(stem)
    }
    let is_random = |text: &str| text.chars().all(|it| SUFFIX_CHARACTERS.contains(it));
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    if pod.len() == LONGEST_GENERATED_NAME {
        return None;
    }
    // A ReplicaSet, a DaemonSet or a Job adds five characters, and a StatefulSet an ordinal.
    let Some(owner) = without(pod, |it| it.len() == 5 && is_random(it)) else {
        return without(pod, is_number).or(Some(pod));
    };
    // A Deployment names its ReplicaSet with a hash, and a CronJob its Job with the minute.
    let is_hash = |it: &str| {
        (6..=10).contains(&it.len()) && (is_random(it) || it.len() == 8 && is_number(it))
    };
    without(owner, is_hash).or(Some(owner))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_workload_is_the_name_without_each_controllers_suffix() {
        for (pod, workload) in [
            ("order-api-7d9f8c6b54-x2kqp", Some("order-api")),
            ("log-agent-x2kqp", Some("log-agent")),
            ("kafka-broker-12", Some("kafka-broker")),
            ("nightly-29310480-x2kqp", Some("nightly")),
            ("order-store", Some("order-store")),
            (&format!("{}-7d9fx2kqp", "a".repeat(53)), None),
        ] {
            assert_eq!(super::workload(pod), workload, "{pod}");
        }
    }
}
