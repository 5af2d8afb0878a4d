# The workers are VMs on the hub itself. With `provider: kubevirt` they go to the cluster of the order's credential.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: ocp-kubevirt}
spec:
  description: OpenShift with a hosted control plane, on KubeVirt VMs
  parameters:
    - name: availability
      path: spec.controllerAvailabilityPolicy
      description: How many replicas the control plane has. It cannot change later
      choices: [HighlyAvailable, SingleReplica]
      default: HighlyAvailable
  hostedCluster:
    pullSecretRef: {name: openshift-pull-secret}
    nodeRequests: [{resourceClass: small, numberOfNodes: 2}]
    nodePool:
      platform: {kubevirt: {rootVolume: {type: Persistent, persistent: {size: 32Gi}}}}
    resourceClasses:
      - {name: small, nodePool: {platform: {kubevirt: {compute: {cores: 2, memory: 8Gi}}}}}
      - {name: medium, nodePool: {platform: {kubevirt: {compute: {cores: 4, memory: 16Gi}}}}}
      - {name: large, nodePool: {platform: {kubevirt: {compute: {cores: 8, memory: 32Gi}}}}}
    spec:
      release: {image: quay.io/openshift-release-dev/ocp-release:4.22.0-multi}
      platform: {type: KubeVirt, kubevirt: {baseDomainPassthrough: true}}
      services:
        - {service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}
        - {service: OAuthServer, servicePublishingStrategy: {type: Route}}
        - {service: Konnectivity, servicePublishingStrategy: {type: Route}}
        - {service: Ignition, servicePublishingStrategy: {type: Route}}
