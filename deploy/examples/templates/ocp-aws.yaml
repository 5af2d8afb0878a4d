# HyperShift reads no key of AWS, so this names no provider. Each cluster needs its own VPC tags and IAM roles, which
# `hypershift create infra aws` and `create iam aws` make: keep one copy of this template for each, with their output.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: ocp-aws}
spec:
  description: OpenShift with a hosted control plane, on EC2
  hostedCluster:
    pullSecretRef: {name: openshift-pull-secret}
    nodeRequests: [{resourceClass: general, numberOfNodes: 2}]
    nodePool:
      platform: {aws: {instanceProfile: nave-worker, subnet: {id: subnet-0aaaaaaaaaaaaaaaa}}}
    resourceClasses:
      - {name: general, nodePool: {platform: {aws: {instanceType: m6i.xlarge}}}}
      - {name: memory, nodePool: {platform: {aws: {instanceType: r6i.xlarge}}}}
    spec:
      release: {image: quay.io/openshift-release-dev/ocp-release:4.22.0-multi}
      dns: {baseDomain: example.com}
      infraID: nave-aws
      issuerURL: https://oidc.example.com/nave-aws
      networking: {machineNetwork: [{cidr: 10.0.0.0/16}]}
      platform:
        type: AWS
        aws:
          region: eu-west-1
          cloudProviderConfig: {vpc: vpc-0aaaaaaaaaaaaaaaa, zone: eu-west-1a, subnet: {id: subnet-0aaaaaaaaaaaaaaaa}}
          rolesRef:
            controlPlaneOperatorARN: arn:aws:iam::111122223333:role/nave-control-plane-operator
            imageRegistryARN: arn:aws:iam::111122223333:role/nave-image-registry
            ingressARN: arn:aws:iam::111122223333:role/nave-ingress
            kubeCloudControllerARN: arn:aws:iam::111122223333:role/nave-cloud-controller
            networkARN: arn:aws:iam::111122223333:role/nave-network
            nodePoolManagementARN: arn:aws:iam::111122223333:role/nave-node-pools
            storageARN: arn:aws:iam::111122223333:role/nave-storage
      services:
        - {service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}
        - {service: OAuthServer, servicePublishingStrategy: {type: Route}}
        - {service: Konnectivity, servicePublishingStrategy: {type: Route}}
        - {service: Ignition, servicePublishingStrategy: {type: Route}}
