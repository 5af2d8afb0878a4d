# HyperShift reads no key of Azure, so this names no provider. The network, the workload identities and the OIDC issuer
# must exist, and serve one cluster: keep one copy of this template for each.
apiVersion: nave.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: ocp-azure}
spec:
  description: OpenShift with a hosted control plane, on Azure VMs
  hostedCluster:
    pullSecretRef: {name: openshift-pull-secret}
    # The private half of the key that the issuer publishes.
    signingKeyRef: {name: azure-signing-key}
    nodeRequests: [{resourceClass: general, numberOfNodes: 2}]
    nodePool:
      platform:
        azure:
          subnetID: /subscriptions/11111111-1111-4111-8111-111111111101/resourceGroups/nave/providers/Microsoft.Network/virtualNetworks/nave/subnets/nodes
          image: {type: AzureMarketplace}
          osDisk: {sizeGiB: 128}
    resourceClasses:
      - {name: general, nodePool: {platform: {azure: {vmSize: Standard_D4s_v5}}}}
    spec:
      release: {image: quay.io/openshift-release-dev/ocp-release:4.22.0-multi}
      dns: {baseDomain: example.com}
      infraID: nave-azure
      issuerURL: https://oidc.example.com/nave-azure
      networking: {machineNetwork: [{cidr: 10.0.0.0/16}]}
      platform:
        type: Azure
        azure:
          location: westeurope
          resourceGroup: nave
          subscriptionID: 11111111-1111-4111-8111-111111111101
          tenantID: 11111111-1111-4111-8111-111111111102
          vnetID: /subscriptions/11111111-1111-4111-8111-111111111101/resourceGroups/nave/providers/Microsoft.Network/virtualNetworks/nave
          subnetID: /subscriptions/11111111-1111-4111-8111-111111111101/resourceGroups/nave/providers/Microsoft.Network/virtualNetworks/nave/subnets/nodes
          securityGroupID: /subscriptions/11111111-1111-4111-8111-111111111101/resourceGroups/nave/providers/Microsoft.Network/networkSecurityGroups/nave
          azureAuthenticationConfig:
            azureAuthenticationConfigType: WorkloadIdentities
            workloadIdentities:
              cloudProvider: {clientID: 11111111-1111-4111-8111-111111111121}
              disk: {clientID: 11111111-1111-4111-8111-111111111122}
              file: {clientID: 11111111-1111-4111-8111-111111111123}
              imageRegistry: {clientID: 11111111-1111-4111-8111-111111111124}
              ingress: {clientID: 11111111-1111-4111-8111-111111111125}
              network: {clientID: 11111111-1111-4111-8111-111111111126}
              nodePoolManagement: {clientID: 11111111-1111-4111-8111-111111111127}
      services:
        - {service: APIServer, servicePublishingStrategy: {type: LoadBalancer}}
        - {service: OAuthServer, servicePublishingStrategy: {type: Route}}
        - {service: Konnectivity, servicePublishingStrategy: {type: Route}}
        - {service: Ignition, servicePublishingStrategy: {type: Route}}
