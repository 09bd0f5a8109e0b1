//! Which JVMs the operator wants watched.

use wildmatch::WildMatch;

use crate::model::Pod;

/// A JVM is watched if all of these let it through. The default lets every JVM through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filters {
    /// Matched against the user's number, and its name both on the host and as `list` shows it.
    pub users: Patterns,
    /// Matched against the whole path, such as `/system.slice/shop.service`.
    pub cgroups: Patterns,
    /// Matched against the main class or jar, as `list` shows it.
    pub main_classes: Patterns,
    pub namespaces: Patterns,
    pub pods: Patterns,
    pub containers: Patterns,
    pub workloads: Patterns,
}

/// Globs in which `*` is any text, slashes included, and `?` is one character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patterns {
    /// Unless this is empty, one of these must match. What is unknown matches nothing.
    pub include: Vec<String>,
    /// None of these may match.
    pub exclude: Vec<String>,
}

/// What the filters look at.
#[derive(Clone, Copy, Default)]
pub(super) struct FilterInput<'a> {
    pub user: Option<&'a str>,
    pub host_user: Option<&'a str>,
    pub uid: Option<u32>,
    pub pod: Option<&'a Pod>,
    pub cgroup: Option<&'a str>,
    pub main: Option<&'a str>,
}

impl Filters {
    /// Why the JVM is left out, as a clause.
    pub(super) fn objection(&self, jvm: FilterInput) -> Option<String> {
        let uid = jvm.uid.map(|uid| uid.to_string());
        self.users
            .objection("user", &[jvm.user, jvm.host_user, uid.as_deref()])
            .or_else(|| self.cgroup_objection(jvm.cgroup))
            .or_else(|| self.main_classes.objection("main class", &[jvm.main]))
            .or_else(|| self.pod_objection(jvm.pod))
    }

    pub(super) fn looks_at_pods(&self) -> bool {
        let all = [
            &self.namespaces,
            &self.pods,
            &self.containers,
            &self.workloads,
        ];
        all.into_iter().any(|it| *it != Patterns::default())
    }

    fn pod_objection(&self, pod: Option<&Pod>) -> Option<String> {
        let full_name = pod.map(Pod::full_name);
        let workload = pod.and_then(|it| it.workload.as_deref());
        self.namespaces
            .objection("namespace", &[pod.map(|it| &*it.namespace)])
            .or_else(|| {
                self.pods
                    .objection("pod", &[pod.map(|it| &*it.name), full_name.as_deref()])
            })
            .or_else(|| {
                self.containers
                    .objection("container", &[pod.map(|it| &*it.container)])
            })
            .or_else(|| self.workloads.objection("workload", &[workload]))
    }

    /// Linux writes a cgroup outside the reader's own namespace as `/../NAME`, with no way to its
    /// whole path. A pattern could then let through a JVM that it was meant to exclude.
    fn cgroup_objection(&self, cgroup: Option<&str>) -> Option<String> {
        let mut patterns = self.cgroups.include.iter().chain(&self.cgroups.exclude);
        if cgroup.is_some_and(|path| path.starts_with("/.."))
            && patterns.any(|pattern| !pattern.starts_with('*') && !pattern.starts_with("/.."))
        {
            return Some("its whole cgroup path is hidden from a daemon outside the host's cgroup namespace, so only a pattern that starts with `*` can be applied to it".into());
        }
        self.cgroups.objection("cgroup", &[cgroup])
    }
}

impl Patterns {
    fn objection(&self, subject: &str, names: &[Option<&str>]) -> Option<String> {
        let matches = |pattern: &&String| {
            let glob = WildMatch::new(pattern);
            names.iter().flatten().any(|name| glob.matches(name))
        };
        if let Some(pattern) = self.exclude.iter().find(matches) {
            return Some(format!("its {subject} matches the excluded `{pattern}`"));
        }
        (!self.include.is_empty() && self.include.iter().find(matches).is_none())
            .then(|| format!("its {subject} is not among those included"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOP: FilterInput = FilterInput {
        user: Some("shop"),
        host_user: None,
        uid: Some(1001),
        pod: None,
        cgroup: Some("/system.slice/shop.service"),
        main: Some("com.shop.Main"),
    };

    fn patterns(include: &str, exclude: &str) -> Patterns {
        let split = |list: &str| list.split_whitespace().map(String::from).collect();
        Patterns {
            include: split(include),
            exclude: split(exclude),
        }
    }

    #[test]
    fn a_jvm_must_pass_every_filter() {
        let mut filters = Filters {
            users: patterns("root 100?", ""),
            cgroups: patterns("*/shop.service", "/user.slice/*"),
            main_classes: patterns("", "com.shop"),
            ..Filters::default()
        };
        assert_eq!(filters.objection(SHOP), None);
        filters.main_classes = patterns("org.*", "");
        let objection = filters.objection(SHOP).unwrap();
        assert_eq!(objection, "its main class is not among those included");
    }

    #[test]
    fn each_of_a_pods_names_has_a_filter() {
        let pod = Pod::new("prod", "shop-0", "app");
        let objection = |change: fn(&mut Filters)| {
            let mut filters = Filters::default();
            change(&mut filters);
            let pod = Some(&pod);
            filters
                .objection(FilterInput { pod, ..SHOP })
                .unwrap_or_default()
        };
        assert_eq!(objection(|it| it.pods = patterns("prod/shop-*", "")), "");
        assert!(objection(|it| it.namespaces = patterns("test", "")).starts_with("its namespace"));
        assert!(objection(|it| it.pods = patterns("", "shop-?")).starts_with("its pod"));
        assert!(objection(|it| it.containers = patterns("", "app")).starts_with("its container"));
        assert!(objection(|it| it.workloads = patterns("", "shop")).starts_with("its workload"));
    }

    #[test]
    fn an_exclusion_wins() {
        let filters = Filters {
            users: patterns("1001", "sh*"),
            ..Filters::default()
        };
        let objection = filters.objection(SHOP).unwrap();
        assert_eq!(objection, "its user matches the excluded `sh*`");
    }

    #[test]
    fn what_is_unknown_matches_nothing() {
        let objection = |main_classes| {
            let filters = Filters {
                main_classes,
                ..Filters::default()
            };
            filters.objection(FilterInput::default())
        };
        assert!(objection(patterns("*", "")).is_some());
        assert!(objection(patterns("", "*")).is_none());
    }

    #[test]
    fn a_whole_path_is_not_matched_against_a_cgroup_outside_the_namespace() {
        let objection = |pattern: &str| {
            let cgroups = Patterns {
                include: Vec::new(),
                exclude: vec![pattern.into()],
            };
            Filters {
                cgroups,
                ..Filters::default()
            }
            .cgroup_objection(Some("/../pod7/shop"))
        };
        assert!(
            objection("/kubepods.slice/*")
                .unwrap()
                .contains("cgroup namespace")
        );
        assert_eq!(objection("*/billing"), None);
    }
}
