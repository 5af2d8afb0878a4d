# For the hub's API server, as --audit-policy-file. It has one policy for all its audit backends: if you have one
# already, put these rules first in it, without the last.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # These follow every Secret all day.
  - level: None
    users:
      - system:apiserver
      - system:kube-controller-manager
      - system:serviceaccount:nave-system:nave-controller
    verbs: [get, list, watch]
    resources: &audited
      - {group: "", resources: [secrets]}
      - {group: nave.dev, resources: [credentials, accessgrants]}
  # Never a higher level: it would put the Secrets themselves in the audit log.
  - level: Metadata
    resources: *audited
  - level: None
