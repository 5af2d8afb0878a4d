# HyperShift has this platform only when installed with --tech-preview-no-upgrade. Nave fills in identityRef.
# HyperShift copies that account into the cluster, so it builds with the credential's workloadSecretRef.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: ocp-openstack}
spec:
  description: OpenShift with a hosted control plane, on OpenStack servers
  provider: openstack
  hostedCluster:
    pullSecretRef: {name: openshift-pull-secret}
    nodeRequests: [{resourceClass: general, numberOfNodes: 2}]
    nodePool:
      platform: {openstack: {imageName: rhcos}}
    resourceClasses:
      - {name: general, nodePool: {platform: {openstack: {flavor: m1.xlarge}}}}
    spec:
      release: {image: quay.io/openshift-release-dev/ocp-release:4.22.0-multi}
      dns: {baseDomain: example.com}
      networking: {machineNetwork: [{cidr: 10.0.0.0/16}]}
      platform: {type: OpenStack}
      services:
        - {service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}
        - {service: OAuthServer, servicePublishingStrategy: {type: Route}}
        - {service: Konnectivity, servicePublishingStrategy: {type: Route}}
        - {service: Ignition, servicePublishingStrategy: {type: Route}}
