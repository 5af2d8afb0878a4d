# Generated from the types in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadclusters.nave.dev
spec:
  group: nave.dev
  names:
    categories:
    - nave
    kind: WorkloadCluster
    plural: workloadclusters
    shortNames:
    - wc
    singular: workloadcluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .status.conditions[?(@.type=="Connected")].status
      name: Connected
      type: string
    - jsonPath: .spec.schedulable
      name: Schedulable
      type: boolean
    - jsonPath: .status.transport
      name: Transport
      type: string
    - jsonPath: .status.cloud.state
      name: Cloud
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster whose agent dials this hub.
        properties:
          spec:
            description: Where the cluster is, what may be placed on it, and how its agent proves itself.
            properties:
              cloud:
                description: >-
                  The account for its cloud controller manager and CSI driver. Removing the field
                  withdraws their Secrets.
                nullable: true
                properties:
                  azure:
                    description: For `azure`, which needs it.
                    nullable: true
                    properties:
                      location:
                        description: Their region, such as `westeurope`.
                        maxLength: 64
                        pattern: ^[A-Za-z0-9]+$
                        type: string
                      resourceGroup:
                        description: The resource group of its nodes.
                        maxLength: 90
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      routeTableName:
                        description: Their route table, if the CCM sets routes.
                        maxLength: 80
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      securityGroupName:
                        description: Their network security group, which every load balancer needs.
                        maxLength: 80
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      subnetName:
                        description: Their subnet, which internal load balancers need.
                        maxLength: 80
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      subscriptionID:
                        description: Their subscription. Without it, the credential's.
                        maxLength: 36
                        nullable: true
                        pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                        type: string
                      vmType:
                        description: What its nodes are. Without it, `vmss`, which also covers single VMs.
                        maxLength: 8
                        nullable: true
                        pattern: ^(vmss|standard|vmssflex)$
                        type: string
                      vnetName:
                        description: Their virtual network, which internal load balancers need.
                        maxLength: 64
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      vnetResourceGroup:
                        description: >-
                          The resource group of that network, the security group and the route table.
                          Without it, `resourceGroup`.
                        maxLength: 90
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                    required:
                    - location
                    - resourceGroup
                    type: object
                  credential:
                    description: The credential.
                    properties:
                      name:
                        description: The Credential.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: "Whose right to it counts: `nave-system`, or a namespace that owns it or holds a grant."
                        maxLength: 63
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                      tenant:
                        description: For a grant that names tenants. Without it, the namespace's only Tenant.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  gcp:
                    description: For `gcp`.
                    nullable: true
                    properties:
                      network:
                        description: Their network, by name. Without it, the CCM asks the VM that it runs on.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                      nodeTags:
                        description: Their network tags, for the firewall rules of load balancers.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                          type: string
                        maxItems: 64
                        type: array
                      projectID:
                        description: The project of its nodes. Without it, the CCM asks the VM that it runs on.
                        maxLength: 100
                        nullable: true
                        pattern: ^[a-z0-9][a-z0-9.:-]*$
                        type: string
                      subnetwork:
                        description: Their subnetwork, by name.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                    type: object
                  k0rdentNames:
                    description: >-
                      True also writes the Secrets under the names that k0rdent's cluster charts
                      read, where those are others.
                    nullable: true
                    type: boolean
                  kubevirt:
                    description: For `kubevirt`.
                    nullable: true
                    properties:
                      namespace:
                        description: >-
                          The namespace of its VMs on the infrastructure cluster. Without it, the
                          credential's.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                      storageClasses:
                        description: >-
                          The infrastructure cluster's StorageClasses that it may use besides the
                          default. Without the field, all.
                        items:
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                        maxItems: 64
                        nullable: true
                        type: array
                    type: object
                  openstack:
                    description: For `openstack`.
                    nullable: true
                    properties:
                      floatingNetworkID:
                        description: The external network from which load balancers get their addresses.
                        maxLength: 36
                        nullable: true
                        pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                        type: string
                      publicNetworkName:
                        description: The network whose addresses count as a node's external ones.
                        maxLength: 255
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      region:
                        description: The region of its nodes. Without it, `region_name` of `clouds.yaml`.
                        maxLength: 255
                        nullable: true
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                    type: object
                  vsphere:
                    description: For `vsphere`, which needs it.
                    nullable: true
                    properties:
                      datacenters:
                        description: The datacenters that hold its nodes.
                        items:
                          maxLength: 253
                          pattern: ^[^\x00-\x1f\x7f,]+$
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                    required:
                    - datacenters
                    type: object
                required:
                - credential
                type: object
              identity:
                description: The enrolled agent. The hub writes it, and a backup of the hub needs it.
                nullable: true
                properties:
                  clusterUID:
                    description: The UID of the cluster's namespace `kube-system`.
                    type: string
                  joinedWith:
                    description: >-
                      The `secretSha256` of the last tokens that were used. None works again, even if
                      `join` goes back to it.
                    items:
                      type: string
                    type: array
                  keySha256:
                    description: The SHA-256 of the agent's public key.
                    nullable: true
                    pattern: ^[0-9a-f]{64}$
                    type: string
                required:
                - clusterUID
                - joinedWith
                type: object
              join:
                description: >-
                  The join token that may enrol an agent. It holds no secret. `nave cluster
                  token` writes it.
                nullable: true
                properties:
                  expiresAt:
                    description: When the token stops working.
                    format: date-time
                    type: string
                  secretSha256:
                    description: The SHA-256 of the token's secret.
                    pattern: ^[0-9a-f]{64}$
                    type: string
                required:
                - expiresAt
                - secretSha256
                type: object
              region:
                description: Subnets of the networks of this region are placed here.
                maxLength: 253
                minLength: 1
                type: string
              reservedCidrs:
                description: Ranges that no subnet here may overlap, besides those that the agent finds.
                items:
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: must be an IP range such as 10.0.0.0/24 or fd00::/64
                    rule: self == '' || isCIDR(self)
                  - message: "has host bits set: write the first address of the range, such as 10.0.1.0/24 for 10.0.1.5/24"
                    rule: "!isCIDR(self) || cidr(self) == cidr(self).masked()"
                maxItems: 256
                type: array
              revoked:
                description: >-
                  True ends the agent's link and erases its key. To come back, it needs a new
                  token.
                nullable: true
                type: boolean
              schedulable:
                default: true
                description: "False cordons the cluster: it gets no new Tenant or Subnet. Instances still follow their subnets."
                type: boolean
              tenants:
                description: >-
                  Whose Tenants and Subnets may be placed here. Without the field, everyone's;
                  with an empty list, nobody's.
                items:
                  properties:
                    name:
                      description: One Tenant in it. Without it, all of them.
                      nullable: true
                      type: string
                    namespace:
                      description: A hub namespace.
                      type: string
                  required:
                  - namespace
                  type: object
                nullable: true
                type: array
            required:
            - region
            type: object
          status:
            nullable: true
            properties:
              capabilities:
                description: |-
                  Those that it has of `KubeVirt`, `CDI`, `UserDefinedNetwork`, `L2Bridge` and `PersistentIPAM`,
                  which VMs need, and `ChosenMAC`, which lets a VM that is made again keep its MAC address.
                items:
                  type: string
                type: array
              capacity:
                description: What its schedulable nodes offer in all.
                nullable: true
                properties:
                  cores:
                    description: CPU cores.
                    format: int64
                    type: integer
                  memoryGiB:
                    description: Memory in GiB.
                    format: int64
                    type: integer
                required:
                - cores
                - memoryGiB
                type: object
              cloud:
                description: >-
                  What has become of `spec.cloud`. The condition `CloudSecretsDelivered` explains
                  it.
                nullable: true
                properties:
                  held:
                    description: What is on the cluster, or may be. It is stored before anything is sent.
                    nullable: true
                    properties:
                      credential:
                        description: The reference that they were sent under.
                        properties:
                          name:
                            description: The Credential.
                            maxLength: 253
                            pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                            type: string
                          namespace:
                            description: "Whose right to it counts: `nave-system`, or a namespace that owns it or holds a grant."
                            maxLength: 63
                            pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                            type: string
                          tenant:
                            description: For a grant that names tenants. Without it, the namespace's only Tenant.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      k0rdentNames:
                        description: Whether those under k0rdent's names are among them.
                        type: boolean
                      mainAccount:
                        description: Whether they may hold the credential's main account.
                        type: boolean
                      provider:
                        description: Whose Secrets and ConfigMaps.
                        enum:
                        - aws
                        - azure
                        - vsphere
                        - openstack
                        - gcp
                        - kubevirt
                        type: string
                      revision:
                        description: "The credential's revision that the cluster has confirmed: the objects are written, and their consumers restarted."
                        format: int64
                        nullable: true
                        type: integer
                      since:
                        description: >-
                          When the cluster was last without them. Consumers that started before are
                          restarted.
                        format: date-time
                        type: string
                      sourceNamespace:
                        description: "The namespace of the Credential that it meant: `nave-system` for a granted one."
                        type: string
                      tenant:
                        description: >-
                          The Tenant that it meant, so that one which joins the namespace later changes
                          nothing.
                        nullable: true
                        type: string
                    required:
                    - credential
                    - provider
                    - since
                    - sourceNamespace
                    type: object
                  replaced:
                    description: What `held` replaces, until the cluster confirms that.
                    items:
                      properties:
                        credential:
                          description: The reference that they were sent under.
                          properties:
                            name:
                              description: The Credential.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: "Whose right to it counts: `nave-system`, or a namespace that owns it or holds a grant."
                              maxLength: 63
                              pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                              type: string
                            tenant:
                              description: For a grant that names tenants. Without it, the namespace's only Tenant.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                        k0rdentNames:
                          description: Whether those under k0rdent's names are among them.
                          type: boolean
                        mainAccount:
                          description: Whether they may hold the credential's main account.
                          type: boolean
                        provider:
                          description: Whose Secrets and ConfigMaps.
                          enum:
                          - aws
                          - azure
                          - vsphere
                          - openstack
                          - gcp
                          - kubevirt
                          type: string
                        revision:
                          description: "The credential's revision that the cluster has confirmed: the objects are written, and their consumers restarted."
                          format: int64
                          nullable: true
                          type: integer
                        since:
                          description: >-
                            When the cluster was last without them. Consumers that started before are
                            restarted.
                          format: date-time
                          type: string
                        sourceNamespace:
                          description: "The namespace of the Credential that it meant: `nave-system` for a granted one."
                          type: string
                        tenant:
                          description: >-
                            The Tenant that it meant, so that one which joins the namespace later changes
                            nothing.
                          nullable: true
                          type: string
                      required:
                      - credential
                      - provider
                      - since
                      - sourceNamespace
                      type: object
                    type: array
                  state:
                    description: "`Refused` means that nothing new is sent."
                    enum:
                    - Delivering
                    - Delivered
                    - Withdrawing
                    - Refused
                    type: string
                required:
                - state
                type: object
              conditions:
                description: "`Ready` sums up. `Reconciling` is true while work goes on, and `Stalled` when a person must act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hostDevices:
                description: The PCI devices that its KubeVirt permits.
                items:
                  properties:
                    resourceName:
                      description: The name by which a VM asks for it.
                      type: string
                    selector:
                      description: The PCI vendor and device.
                      type: string
                  required:
                  - resourceName
                  - selector
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              orphanCount:
                description: How many bundles on the cluster belong to no hub object. They keep running.
                format: int64
                nullable: true
                type: integer
              orphans:
                description: The first hundred of them, as `Kind/namespace/name`.
                items:
                  type: string
                type: array
              reservedCidrs:
                description: >-
                  The ranges of its pods and services, and those that OVN-Kubernetes keeps by
                  default.
                items:
                  type: string
                type: array
              storageClasses:
                description: Its StorageClasses that serve a tier or are the default.
                items:
                  properties:
                    isDefault:
                      description: Whether it is the cluster's default.
                      type: boolean
                    name:
                      description: The StorageClass.
                      type: string
                    tenant:
                      description: Its label `osac.openshift.io/tenant`. `Default` means every tenant.
                      nullable: true
                      type: string
                    tenantNamespace:
                      description: >-
                        Its label `osac.openshift.io/project`, which narrows `tenant` to one hub
                        namespace.
                      nullable: true
                      type: string
                    tier:
                      description: Its label `osac.openshift.io/storage-tier`.
                      nullable: true
                      type: string
                  required:
                  - isDefault
                  - name
                  type: object
                type: array
              transport:
                description: "What carries the agent's link: `QUIC`, `TCP`, or `WebSocket` behind something that ends TLS."
                nullable: true
                type: string
              version:
                description: The agent's version.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: WorkloadCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, because it becomes a label value
          optionalOldSelf: true
          rule: oldSelf.hasValue() || size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
