//! Whether the agent's pod could run in a new cluster, which has no cloud controller, no pod network and no DNS yet.

use serde_json::Value;

use crate::standins::json::{items, text};

/// What the nodes of such a cluster carry, with the effect `NoSchedule`.
const TAINTS: [(&str, &str); 2] =
    [("node.cloudprovider.kubernetes.io/uninitialized", "true"), ("node.kubernetes.io/not-ready", "")];
const HEALTH_FLAG: &str = "--health-listen";

pub fn obstacle(pod: &Value) -> Option<String> {
    if let Some((key, _)) = TAINTS.into_iter().find(|taint| !tolerates(pod, *taint)) {
        return Some(format!("the pod does not tolerate the taint {key}:NoSchedule, which every node has"));
    }
    let obstacle = if pod["hostNetwork"] != true {
        "the pod lacks hostNetwork, and no network plugin runs yet"
    } else if pod["dnsPolicy"] == "ClusterFirstWithHostNet" {
        // On the host's network, ClusterFirst means the node's resolver.
        "the dnsPolicy ClusterFirstWithHostNet needs the cluster's DNS, which does not run yet"
    } else if pod["automountServiceAccountToken"] == false {
        "the pod gets no service account token"
    } else {
        return None;
    };
    Some(obstacle.to_owned())
}

fn tolerates(pod: &Value, (key, value): (&str, &str)) -> bool {
    items(&pod["tolerations"]).iter().any(|toleration| {
        ["", "NoSchedule"].contains(&text(&toleration["effect"]))
            && ["", key].contains(&text(&toleration["key"]))
            && (toleration["operator"] == "Exists" || text(&toleration["value"]) == value)
    })
}

/// The container's arguments without its address for probes, since all agents here share one host.
pub fn arguments(pod: &Value) -> Vec<&str> {
    let (mut given, mut kept) = (items(&pod["containers"][0]["args"]).iter().map(text), Vec::new());
    while let Some(argument) = given.next() {
        if argument == HEALTH_FLAG {
            given.next();
        } else if argument.split_once('=').is_none_or(|(flag, _)| flag != HEALTH_FLAG) {
            kept.push(argument);
        }
    }
    kept
}

/// Those with a literal value.
pub fn variables(pod: &Value) -> impl Iterator<Item = (&str, &str)> {
    let variables = items(&pod["containers"][0]["env"]).iter();
    variables.filter_map(|variable| Some((text(&variable["name"]), variable["value"].as_str()?)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_runs_only_if_it_needs_nothing_that_a_new_cluster_lacks() {
        let [(uninitialized, _), (not_ready, _)] = TAINTS;
        let by_value = json!({"key": uninitialized, "value": "true", "effect": "NoSchedule"});
        let cases = [
            (json!({}), ""),
            (json!({"dnsPolicy": "ClusterFirst"}), ""),
            (json!({"tolerations": [by_value, {"key": not_ready, "operator": "Exists"}]}), ""),
            (json!({"tolerations": [{"key": uninitialized}, {"key": not_ready}]}), uninitialized),
            (json!({"tolerations": [by_value, {"key": not_ready, "effect": "NoExecute"}]}), not_ready),
            (json!({"hostNetwork": null}), "hostNetwork"),
            (json!({"dnsPolicy": "ClusterFirstWithHostNet"}), "DNS"),
            (json!({"automountServiceAccountToken": false}), "token"),
        ];
        for (change, expected) in cases {
            let mut pod = json!({"hostNetwork": true, "tolerations": [{"operator": "Exists"}]});
            json_patch::merge(&mut pod, &change);
            let found = obstacle(&pod).unwrap_or_default();
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{change}: {found}");
        }
    }

    #[test]
    fn the_command_line_is_the_containers_but_for_the_probes() {
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {}}]);
        let args = ["--health-listen", ":1", "--transport=tcp", "--health-listen=:2"];
        let pod = json!({"containers": [{"args": args, "env": env}]});
        assert_eq!(arguments(&pod), ["--transport=tcp"]);
        assert_eq!(Vec::from_iter(variables(&pod)), [("A", "1")]);
    }
}
