apiVersion: v1
kind: Namespace
metadata: {name: nave-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nave-controller, namespace: nave-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nave-controller}
rules:
  - apiGroups: [osac.openshift.io]
    resources: [tenants, virtualnetworks, subnets, securitygroups, computeinstances]
    verbs: [get, list, watch, patch]
  - apiGroups: [osac.openshift.io]
    resources: [tenants/status, virtualnetworks/status, subnets/status, securitygroups/status, computeinstances/status]
    verbs: [patch]
  - apiGroups: [nave.dev]
    resources: [workloadclusters, hubgateways]
    verbs: [get, list, watch, patch]
  - apiGroups: [nave.dev]
    resources: [workloadclusters/status, hubgateways/status]
    verbs: [patch]
  # Owning the Service and the APIService of a HubGateway.
  - apiGroups: [nave.dev]
    resources: [hubgateways/finalizers]
    verbs: [update]
  # User data and pull secrets lie beside the instances that name them.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Server-side apply is authorised by name, also when it creates.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusterorders.osac.openshift.io
      - computeinstances.osac.openshift.io
      - securitygroups.osac.openshift.io
      - subnets.osac.openshift.io
      - tenants.osac.openshift.io
      - virtualnetworks.osac.openshift.io
      - accessgrants.nave.dev
      - clustertemplates.nave.dev
      - credentialauditrecords.nave.dev
      - credentials.nave.dev
      - hubgateways.nave.dev
      - workloadclusters.nave.dev
    verbs: [get, create, patch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.console.osac.openshift.io]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [nave]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nave-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nave-controller}
subjects: [{kind: ServiceAccount, name: nave-controller, namespace: nave-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nave-controller, namespace: nave-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nave-ca, nave-gateway-tls]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [nave-gateway]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nave-controller, namespace: nave-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nave-controller}
subjects: [{kind: ServiceAccount, name: nave-controller, namespace: nave-system}]
---
# A rotation is often urgent, so a mistyped request must not look as if it had worked.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nave-ca}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: nave-system}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets], resourceNames: [nave-ca]}
  validations:
    - message: the annotation nave.dev/rotate must be the overlap, in up to three digits and a unit, such as 10m, 12h or 30d
      expression: object.metadata.?annotations[?'nave.dev/rotate'].orValue('1h').matches('^[1-9][0-9]{0,2}[smhd]$')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nave-ca}
spec:
  policyName: nave-ca
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nave-gateway, namespace: nave-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nave-gateway}
rules:
  - apiGroups: [osac.openshift.io]
    resources: [computeinstances]
    verbs: [list, watch]
  - apiGroups: [nave.dev]
    resources: [workloadclusters]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nave-gateway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nave-gateway}
subjects: [{kind: ServiceAccount, name: nave-gateway, namespace: nave-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nave-gateway, namespace: nave-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nave-gateway-tls]
    verbs: [get, list, watch]
  # One for each cluster says which gateway holds its link. Giving it an owner takes the right to delete it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
# RBAC cannot name the clusters' Leases by their prefix. This keeps a gateway off the leader's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nave-gateway}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: nave-system}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  matchConditions:
    - name: by-the-gateway
      expression: request.userInfo.username == 'system:serviceaccount:nave-system:nave-gateway'
  validations:
    - message: Nave's gateway writes only the Leases of clusters
      reason: Forbidden
      expression: request.name.startsWith('cluster-')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nave-gateway}
spec:
  policyName: nave-gateway
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nave-gateway, namespace: nave-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nave-gateway}
subjects: [{kind: ServiceAccount, name: nave-gateway, namespace: nave-system}]
---
# How the gateway learns which caller is the API server's front proxy.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nave-gateway-authentication-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: nave-gateway, namespace: nave-system}]
---
# Bind this in a namespace to let someone open the consoles of its instances.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nave-console-user}
rules:
  - apiGroups: [console.osac.openshift.io]
    resources: [computeinstances/console, computeinstances/vnc, computeinstances/log]
    verbs: [get]
---
apiVersion: v1
kind: Service
metadata: {name: nave-webhook, namespace: nave-system}
spec:
  selector: {app.kubernetes.io/name: nave, app.kubernetes.io/component: controller}
  ports: [{name: https, port: 443, targetPort: 9443}]
---
# The controller fills in caBundle. Only requests that set or change one of Nave's marks reach the webhook, so all
# others, finalizer removal included, work while no controller runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: nave}
webhooks:
  - name: marks.nave.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service: {name: nave-webhook, namespace: nave-system, path: /marks, port: 443}
    rules:
      - apiGroups: [osac.openshift.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [tenants, virtualnetworks, subnets, securitygroups, computeinstances]
    matchConditions:
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:nave-system:nave-controller'
      - name: marks-change
        expression: >-
          oldObject == null
          ? ['nave.dev/incarnation', 'nave.dev/provisioner'].exists(mark, object.metadata.?annotations[?mark].hasValue())
          : object.metadata.?labels[?'nave.dev/cluster'] != oldObject.metadata.?labels[?'nave.dev/cluster']
            || ['nave.dev/incarnation', 'nave.dev/provisioner', 'osac.openshift.io/tenant'].exists(
                 mark, object.metadata.?annotations[?mark] != oldObject.metadata.?annotations[?mark])
