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
  # It makes and deletes the copies that show a grant. The policy nave-controller keeps it to those.
  - apiGroups: [nave.dev]
    resources: [credentials]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [nave.dev]
    resources: [accessgrants]
    verbs: [get, list, watch]
  - apiGroups: [nave.dev]
    resources: [credentials/status, accessgrants/status]
    verbs: [patch]
  - apiGroups: [nave.dev]
    resources: [credentialauditrecords]
    verbs: [list, create, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusterroleidentities, awsclustercontrolleridentities]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusterstaticidentities, azureclusteridentities, vsphereclusteridentities, openstackclusteridentities]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # To tell a tenant's pod from the API server, when something calls a webhook.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Owning the Service and the APIService of a HubGateway.
  - apiGroups: [nave.dev]
    resources: [hubgateways/finalizers]
    verbs: [update]
  # User data and credentials lie beside the objects that name them. The policy nave-controller confines the writes.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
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
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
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
  # It can give leads only rights that it has.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
  - apiGroups: [nave.dev]
    resources: [credentials]
    verbs: [update, patch]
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
# RBAC cannot say "only what you made".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nave-controller}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets]}
      - {apiGroups: [nave.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [credentials]}
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*"]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:nave-system:nave-controller'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: it
      expression: "oldObject != null ? dyn(oldObject) : dyn(object)"
    - name: isOwned
      expression: >-
        variables.resource != 'credentials'
        && has(variables.it.metadata.labels) && 'nave.dev/owned' in variables.it.metadata.labels
    - name: isFixture
      expression: >-
        variables.resource == 'secrets' && object != null && request.namespace == 'nave-system'
        && request.name in ['nave-ca', 'nave-gateway-tls', 'nave-fingerprint-key']
    - name: isCopy
      expression: >-
        variables.resource == 'credentials' && request.operation != 'UPDATE'
        && !has(variables.it.spec.secretRef) && !has(variables.it.spec.identityRef)
    - name: isLabelling
      expression: >-
        variables.resource == 'secrets' && object != null && oldObject != null
        && object.?data == oldObject.?data && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && !object.metadata.?labels[?'nave.dev/owned'].hasValue()
    - name: isReleasing
      expression: >-
        request.resource.group == 'infrastructure.cluster.x-k8s.io' && object != null && oldObject != null
        && has(oldObject.metadata.deletionTimestamp) && object.?spec == oldObject.?spec
        && namespaceObject != null && dyn(namespaceObject).metadata.?labels[?'nave.dev/ordered-in'].hasValue()
  validations:
    - message: Nave's controller changes only what it made, and the labels of a credential's Secrets
      reason: Forbidden
      expression: variables.isOwned || variables.isFixture || variables.isCopy || variables.isLabelling || variables.isReleasing
    - message: Nave's controller makes no token Secrets
      reason: Forbidden
      expression: variables.resource != 'secrets' || oldObject != null || !object.type.endsWith('token')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nave-controller}
spec:
  policyName: nave-controller
  validationActions: [Deny]
---
# This binds administrators too. Lifting it is a write that the API server's own audit shows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nave-audit}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nave.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [credentialauditrecords]
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        resourceNames: [credentialauditrecords.nave.dev]
  validations:
    - message: an audit record cannot be changed; Nave's controller makes it, and removes it after --audit-retention
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' && request.userInfo.username == 'system:serviceaccount:nave-system:nave-controller'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nave-audit}
spec:
  policyName: nave-audit
  validationActions: [Deny]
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
