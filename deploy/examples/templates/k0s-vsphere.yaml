# k0rdent's chart, unchanged. The OCIRepository of Flux that holds it must exist. Nave sets clusterIdentity,
# vsphere.server and vsphere.thumbprint from the order's credential.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: k0s-vsphere}
spec:
  description: k0s on vSphere, with a control plane of three VMs
  provider: vsphere
  parameters:
    - {name: workersNumber, type: integer, default: 2, minimum: 0, maximum: 50}
    - {name: controlPlaneEndpointIP, required: true, description: A free address on the nodes' network}
    - {name: vsphere.datacenter, default: dc1}
  helmRelease:
    chartRef: {kind: OCIRepository, name: vsphere-standalone-cp}
    values:
      controlPlaneNumber: 3
      vsphere: {datastore: /dc1/datastore/one, resourcePool: /dc1/host/one/Resources, folder: /dc1/vm/nave}
      controlPlane: &machine
        vmTemplate: /dc1/vm/ubuntu
        network: /dc1/network/nodes
        ssh: {user: ubuntu, publicKey: ssh-ed25519 replace-me}
      worker: *machine
