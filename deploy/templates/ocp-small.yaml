# OSAC's template of the same name. Set baseDomain to your own. A pool takes free hosts of agentNamespace that have the
# label osac.openshift.io/resource_class of its request.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: ocp-small}
spec:
  description: OpenShift with a hosted control plane, on bare-metal workers
  aliases: [osac.templates.ocp_small]
  parameters:
    - {name: pull_secret, path: pullSecret, description: In place of spec.pullSecret}
    - {name: ssh_public_key, path: sshPublicKey, description: In place of spec.sshPublicKey}
  hostedCluster:
    pullSecretRef: {name: openshift-pull-secret}
    labels: {cluster.open-cluster-management.io/clusterset: default}
    nodeRequests: [{resourceClass: fc430, numberOfNodes: 2}]
    nodePool:
      management: {autoRepair: false, upgradeType: InPlace}
    spec:
      release: {image: quay.io/openshift-release-dev/ocp-release:4.22.0-multi}
      dns: {baseDomain: example.com}
      platform: {type: Agent, agent: {agentNamespace: hardware-inventory}}
      networking:
        clusterNetwork: [{cidr: 10.132.0.0/14}]
        serviceNetwork: [{cidr: 172.31.0.0/16}]
      controllerAvailabilityPolicy: HighlyAvailable
      infrastructureAvailabilityPolicy: HighlyAvailable
      olmCatalogPlacement: management
      services:
        - {service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}
        - {service: OAuthServer, servicePublishingStrategy: {type: Route}}
        - {service: Konnectivity, servicePublishingStrategy: {type: Route}}
        - {service: Ignition, servicePublishingStrategy: {type: Route}}
