//! Finds a container's pod without Kubernetes's API, from the names of the kubelet's links to its logs.

use std::fs;
use std::path::PathBuf;

use super::roots::host_root;
use crate::model::Pod;

/// Whether a kubelet runs on this host, and its links can be listed.
pub fn has_kubelet() -> bool {
    fs::read_dir(links_folder()).is_ok()
}

/// The kubelet makes the link just after it has started the container. No log is opened.
pub fn pod_of(container_id: &str) -> Option<Pod> {
    let mut links = fs::read_dir(links_folder()).ok()?.flatten();
    links.find_map(|link| parse(link.file_name().to_str()?, container_id))
}

fn links_folder() -> PathBuf {
    host_root().join("var/log/containers")
}

/// `POD_NAMESPACE_CONTAINER-ID.log` (`logSymlink` in pkg/kubelet/kuberuntime/legacy.go). No name
/// in Kubernetes has an underscore.
fn parse(link: &str, container_id: &str) -> Option<Pod> {
    let names = link.strip_suffix(".log")?.strip_suffix(container_id)?;
    match Vec::from_iter(names.strip_suffix('-')?.split('_'))[..] {
        [pod, namespace, container] => Some(Pod::new(namespace, pod, container)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_names_the_pod_of_its_own_container_only() {
        let link = "shop-0_prod_web-app-3fa9.log";
        assert_eq!(
            parse(link, "3fa9"),
            Some(Pod::new("prod", "shop-0", "web-app"))
        );
        assert_eq!(
            (parse(link, "fa9"), parse("shop-3fa9.log", "3fa9")),
            (None, None)
        );
    }
}
