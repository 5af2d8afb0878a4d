# Generated from the types in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustertemplates.nave.dev
spec:
  group: nave.dev
  names:
    categories:
    - nave
    kind: ClusterTemplate
    plural: clustertemplates
    shortNames:
    - ctpl
    singular: clustertemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.revision
      name: Revision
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
        description: What a ClusterOrder builds.
        properties:
          spec:
            description: >-
              Either a `hostedCluster` or a `helmRelease`. An edit reaches a cluster that
              exists only when its order asks.
            properties:
              aliases:
                description: >-
                  Other values of an order's `templateID` that mean this template, such as OSAC's
                  ids.
                items:
                  maxLength: 253
                  pattern: ^[a-zA-Z_][a-zA-Z0-9._-]*$
                  type: string
                maxItems: 32
                type: array
              cloud:
                description: >-
                  What the cluster's CCM and CSI driver are told, over what Nave reads from the
                  provider's objects.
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
                type: object
              description:
                description: For those who order it.
                maxLength: 1000
                nullable: true
                type: string
              helmRelease:
                description: >-
                  A Flux HelmRelease whose chart makes a Cluster API cluster with the name of the
                  release.
                nullable: true
                properties:
                  chartRef:
                    description: The Flux source that holds the chart.
                    properties:
                      kind:
                        description: Its kind.
                        enum:
                        - OCIRepository
                        - HelmChart
                        type: string
                      name:
                        description: Its name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: Without it, `nave-system`.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  values:
                    description: >-
                      The order's parameters are laid over these, and the credential's identity and
                      endpoint over both.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - chartRef
                type: object
              hostedCluster:
                description: A HyperShift HostedCluster, and a NodePool for each node request.
                nullable: true
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels for the HostedCluster.
                    type: object
                  nodePool:
                    description: >-
                      The spec of every NodePool. Nave adds the cluster, the release, the platform's
                      type and the replicas.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nodeRequests:
                    description: The workers of an order that asks for none.
                    items:
                      properties:
                        numberOfNodes:
                          description: How many.
                          format: int64
                          type: integer
                        resourceClass:
                          description: The class of host.
                          type: string
                      required:
                      - numberOfNodes
                      - resourceClass
                      type: object
                    type: array
                  pullSecretRef:
                    description: |-
                      A Secret in `nave-system` with the key `.dockerconfigjson`, for an order that brings no pull secret. The
                      cluster's administrators can read it.
                    nullable: true
                    properties:
                      name:
                        description: The Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  releaseRepositories:
                    description: |-
                      The image repositories that a release may come from. A release runs on the hub. Without any, only that of
                      the template's own release. `*` allows all, and so lets whoever orders run their own code on the hub.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  resourceClasses:
                    description: The classes that a node request may name. Without any, it may name every class.
                    items:
                      properties:
                        name:
                          description: The class.
                          maxLength: 63
                          minLength: 1
                          type: string
                        nodePool:
                          description: What its NodePool has besides the template's `nodePool`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  signingKeyRef:
                    description: >-
                      A Secret in `nave-system` with the key `key`, which becomes the cluster's
                      `serviceAccountSigningKey`.
                    nullable: true
                    properties:
                      name:
                        description: The Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  spec:
                    description: |-
                      The HostedCluster's spec. Nave adds the pull secret, the SSH key, the credential, and the order's release and
                      networks.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
              parameters:
                description: All that an order's `templateParameters` may set.
                items:
                  properties:
                    choices:
                      description: The only texts that it takes.
                      items:
                        type: string
                      maxItems: 256
                      type: array
                    default:
                      description: >-
                        The value for an order that does not set it. Everyone who may use the template
                        sees it.
                      x-kubernetes-preserve-unknown-fields: true
                    description:
                      description: For those who order it.
                      maxLength: 1000
                      nullable: true
                      type: string
                    maximum:
                      description: The greatest.
                      format: int64
                      nullable: true
                      type: integer
                    minimum:
                      description: The least number that it takes.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: "Dots stand for nesting: an order sets `a.b` with `{\"a\": {\"b\": 1}}` or `{\"a.b\": 1}`."
                      maxLength: 253
                      pattern: ^[a-zA-Z0-9_-]+(\.[a-zA-Z0-9_-]+)*$
                      type: string
                    path:
                      description: |-
                        Where the value goes, if not under `name`: a place in the chart's values, or for a `hostedCluster` one under
                        `spec` or `nodePool`, or `pullSecret` or `sshPublicKey`.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-zA-Z0-9_-]+(\.[a-zA-Z0-9_-]+)*$
                      type: string
                    required:
                      description: Whether an order must set it.
                      type: boolean
                    type:
                      default: string
                      description: What it takes.
                      enum:
                      - string
                      - integer
                      - number
                      - boolean
                      - array
                      - object
                      type: string
                    verbatim:
                      description: |-
                        True lets text for a chart hold line breaks and `{{`. Set it only if the chart quotes this value and does not
                        pass it to `tpl`: otherwise an order could add objects of its own.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              provider:
                description: With it, an order must name a credential of this cloud.
                enum:
                - aws
                - azure
                - vsphere
                - openstack
                - gcp
                - kubevirt
                - null
                nullable: true
                type: string
            type: object
            x-kubernetes-validations:
            - message: give exactly one of hostedCluster and helmRelease
              rule: has(self.hostedCluster) != has(self.helmRelease)
            - message: cloud needs a provider
              rule: has(self.provider) || !has(self.cloud)
          status:
            nullable: true
            properties:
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              revision:
                description: >-
                  Names this version of what it builds. An order moves to it with
                  `spec.templateRevision`.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ClusterTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
