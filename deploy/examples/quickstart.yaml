# One VM behind a firewall, with the tenant and network that it needs. Any hub namespace and any order will do.
apiVersion: osac.openshift.io/v1alpha1
kind: Tenant
metadata:
  name: acme
spec: {}
---
apiVersion: osac.openshift.io/v1alpha1
kind: VirtualNetwork
metadata:
  name: prod
spec:
  region: east
  ipv4Cidr: 10.10.0.0/16
---
apiVersion: osac.openshift.io/v1alpha1
kind: Subnet
metadata:
  name: frontend
spec:
  virtualNetwork: prod
  ipv4Cidr: 10.10.1.0/24
---
apiVersion: osac.openshift.io/v1alpha1
kind: SecurityGroup
metadata:
  name: https
spec:
  virtualNetwork: prod
  ingressRules:
    - protocol: tcp
      portFrom: 443
      portTo: 443
      sourceCidr: 0.0.0.0/0
---
apiVersion: osac.openshift.io/v1alpha1
kind: ComputeInstance
metadata:
  name: web
spec:
  image:
    sourceType: registry
    sourceRef: registry.example.com/disks/fedora:43
  cores: 2
  memoryGiB: 4
  bootDisk:
    sizeGiB: 20
  runStrategy: Always
  networkAttachments:
    - subnetRef: frontend
      securityGroupRefs: [https]
