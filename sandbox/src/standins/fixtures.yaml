# What installing KubeVirt, a storage driver and OVN-Kubernetes leaves in a cluster, in the order of applying.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: user-defined-networks-namespace-label}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [namespaces]}]
  variables:
    - {name: label, expression: "'k8s.ovn.org/primary-user-defined-network'"}
  validations:
    - message: >-
        the label k8s.ovn.org/primary-user-defined-network cannot be added or removed after the namespace is created
        (OVN-Kubernetes stand-in)
      expression: >-
        (has(object.metadata.labels) && variables.label in object.metadata.labels)
        == (has(oldObject.metadata.labels) && variables.label in oldObject.metadata.labels)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: user-defined-networks-namespace-label}
spec:
  policyName: user-defined-networks-namespace-label
  validationActions: [Deny]
---
apiVersion: v1
kind: Namespace
metadata: {name: kubevirt}
---
apiVersion: v1
kind: Service
metadata: {name: virt-api, namespace: kubevirt}
spec: {type: ExternalName, externalName: 127.0.0.1}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: stand-in.nave.dev/disks
---
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata: {name: kubevirt, namespace: kubevirt}
spec:
  configuration:
    network:
      binding:
        l2bridge: {domainAttachmentType: managedTap}
    permittedHostDevices:
      pciHostDevices: [{pciVendorSelector: "10DE:20B0", resourceName: nvidia.com/A100}]
---
apiVersion: v1
kind: Namespace
metadata: {name: ovn-kubernetes}
---
# OVN-Kubernetes makes this when preconfigured addresses are enabled. A VM that names its MAC address needs it.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata: {name: default, namespace: ovn-kubernetes}
spec: {}
