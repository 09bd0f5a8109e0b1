//! The names by which people call a JVM.

use super::Jvm;

/// Shorter beginnings of a container's id would too often be words.
const SHORTEST_ID: usize = 6;

impl Jvm {
    /// Whether this is its pod, workload, container, unit, main class or jar. `docs/cli.md` has the forms.
    pub fn has_name(&self, name: &str) -> bool {
        // `kubectl` prints `pod/NAME`, and a container's id as `containerd://ID`.
        let id = name.rsplit("://").next().unwrap_or(name);
        let is_id = |own: &String| id.len() >= SHORTEST_ID && own.starts_with(id);
        let is_unit = |unit: &String| unit == name || unit.strip_suffix(".service") == Some(name);
        let is_main = |main: &String| {
            let separator = if main.contains('/') || main.ends_with(".jar") {
                '/'
            } else {
                '.'
            };
            main == name || main.rsplit(separator).next() == Some(name)
        };
        self.container_id.iter().any(is_id)
            || self.unit.iter().any(is_unit)
            || self.main.iter().any(is_main)
            || self.is_in_pod(name)
            || name
                .strip_prefix("pod/")
                .is_some_and(|name| self.is_in_pod(name))
    }

    fn is_in_pod(&self, path: &str) -> bool {
        let Some(pod) = &self.pod else { return false };
        let is_pod = |name| pod.name == name || pod.workload.as_deref() == Some(name);
        match Vec::from_iter(path.splitn(4, '/'))[..] {
            [name] => is_pod(name) || pod.container == name,
            [first, second] => {
                pod.namespace == first && is_pod(second) || is_pod(first) && pod.container == second
            }
            [namespace, name, container] => {
                pod.namespace == namespace && is_pod(name) && pod.container == container
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pod;

    #[test]
    fn a_jvm_answers_to_each_of_its_names_and_to_no_part_of_one() {
        let jvm = Jvm {
            main: Some("com.shop.Main".into()),
            unit: Some("till.service".into()),
            container_id: Some("3fa9".repeat(16)),
            pod: Some(Pod::new("prod", "orders-7d9f8c6b54-x2kqp", "app")),
            ..Jvm::default()
        };
        let names = "com.shop.Main Main till till.service 3fa93f containerd://3fa93fa9 orders app \
            orders-7d9f8c6b54-x2kqp pod/orders-7d9f8c6b54-x2kqp prod/orders orders/app prod/orders/app";
        for name in names.split(' ') {
            assert!(jvm.has_name(name), "{name}");
        }
        for name in [
            "",
            "shop",
            "3fa",
            "prod",
            "order",
            "test/orders",
            "prod/orders/proxy",
            "service",
        ] {
            assert!(!jvm.has_name(name), "{name}");
        }
        let jar = Jvm {
            main: Some("/srv/shop.jar".into()),
            ..Jvm::default()
        };
        assert_eq!(
            ["shop.jar", "/srv/shop.jar", "jar"].map(|name| jar.has_name(name)),
            [true, true, false]
        );
    }
}
