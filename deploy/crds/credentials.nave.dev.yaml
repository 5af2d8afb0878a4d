# Generated from the types in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: credentials.nave.dev
spec:
  group: nave.dev
  names:
    categories:
    - nave
    kind: Credential
    plural: credentials
    shortNames:
    - cred
    singular: credential
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.source
      name: Source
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
        description: A cloud account that can be used without being seen.
        properties:
          spec:
            description: >-
              Which cloud, and where the material is. One that names no material is the
              read-only sign of a grant.
            properties:
              azure:
                description: For `azure`.
                nullable: true
                properties:
                  clientID:
                    description: The application, for a Secret without the key `clientID`.
                    maxLength: 36
                    nullable: true
                    pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                    type: string
                  environment:
                    description: The cloud. Without it, `AzurePublicCloud`.
                    maxLength: 32
                    nullable: true
                    pattern: ^Azure(Public|China|USGovernment)Cloud$
                    type: string
                  subscriptionID:
                    description: The subscription, unless a cluster names another.
                    maxLength: 36
                    nullable: true
                    pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                    type: string
                  tenantID:
                    description: The directory, for a Secret without the key `tenantID`.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z0-9.-]+$
                    type: string
                type: object
              deliverPrimary:
                description: |-
                  True lets CCM and CSI have the main account, which a cluster's administrator can then read. Without the field,
                  false in `nave-system` and true elsewhere.
                nullable: true
                type: boolean
              description:
                description: For people. A grant does not show it.
                maxLength: 1000
                nullable: true
                type: string
              expiresAt:
                description: >-
                  When the material stops working. A certificate or a token that ends earlier
                  counts instead.
                format: date-time
                nullable: true
                type: string
              identityRef:
                description: "In its place, and only in `nave-system`: a Cluster API identity that exists."
                nullable: true
                properties:
                  apiVersion:
                    description: "May be left out: the kind decides it."
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The kind.
                    enum:
                    - AWSClusterStaticIdentity
                    - AWSClusterRoleIdentity
                    - AWSClusterControllerIdentity
                    - AzureClusterIdentity
                    - VSphereClusterIdentity
                    - OpenStackClusterIdentity
                    type: string
                  name:
                    description: The identity.
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: For an AzureClusterIdentity. Without it, `nave-system`.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              openstack:
                description: For `openstack`.
                nullable: true
                properties:
                  cloudName:
                    description: The entry of `clouds.yaml`, if it has several.
                    maxLength: 253
                    nullable: true
                    pattern: ^[^\x00-\x1f\x7f]+$
                    type: string
                type: object
              provider:
                description: The cloud. Cannot change.
                enum:
                - aws
                - azure
                - vsphere
                - openstack
                - gcp
                - kubevirt
                type: string
              secretRef:
                description: The Secret in this namespace that holds the account that builds clusters.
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
              vsphere:
                description: For `vsphere`, which needs it.
                nullable: true
                properties:
                  insecure:
                    description: >-
                      True lets CCM and CSI send the password to whoever answers, without checking
                      the certificate.
                    nullable: true
                    type: boolean
                  server:
                    description: The vCenter's name or address, without a scheme or a port.
                    maxLength: 253
                    pattern: >-
                      ^([A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$
                    type: string
                  thumbprint:
                    description: The fingerprint of its certificate, if no CA of the system has signed that.
                    maxLength: 95
                    nullable: true
                    pattern: ^[0-9a-fA-F]{2}((:[0-9a-fA-F]{2}){19}|(:[0-9a-fA-F]{2}){31})$
                    type: string
                required:
                - server
                type: object
                x-kubernetes-validations:
                - message: give thumbprint or insecure, not both
                  rule: "!(has(self.thumbprint) && has(self.insecure) && self.insecure)"
              workloadSecretRef:
                description: >-
                  The Secret in this namespace that holds the narrower account that CCM and CSI
                  get.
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
            required:
            - provider
            type: object
            x-kubernetes-validations:
            - message: give secretRef or identityRef, not both
              rule: "!(has(self.secretRef) && has(self.identityRef))"
            - message: "provider cannot be changed: create a new Credential instead"
              rule: >-
                self.provider == oldSelf.provider || !(has(oldSelf.secretRef) ||
                has(oldSelf.identityRef))
            - message: it has the settings of another provider than its own
              rule: >-
                (!has(self.azure) || self.provider == 'azure') && (!has(self.vsphere) ||
                self.provider == 'vsphere') && (!has(self.openstack) || self.provider == 'openstack')
            - message: vsphere.server must name the vCenter that this account is for
              rule: >-
                self.provider != 'vsphere' || has(self.vsphere) || !(has(self.secretRef) ||
                has(self.identityRef))
            - message: "clusters get one account: give workloadSecretRef or deliverPrimary, not both"
              rule: "!(has(self.workloadSecretRef) && has(self.deliverPrimary) && self.deliverPrimary)"
            - message: "workloadSecretRef names the main account: if clusters are to have that, use deliverPrimary in its place"
              rule: "!(has(self.secretRef) && has(self.workloadSecretRef) && self.secretRef.name == self.workloadSecretRef.name)"
          status:
            nullable: true
            properties:
              clusterCount:
                description: How many clusters use it or still hold it.
                format: int64
                nullable: true
                type: integer
              clusters:
                description: The first twenty, those that are behind first.
                items:
                  properties:
                    name:
                      description: The WorkloadCluster.
                      type: string
                    revision:
                      description: The revision that it has confirmed.
                      format: int64
                      nullable: true
                      type: integer
                    state:
                      description: Its `status.cloud.state`.
                      enum:
                      - Delivering
                      - Delivered
                      - Withdrawing
                      - Refused
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              clustersBehind:
                description: >-
                  How many of them may still hold an earlier revision. At 0, the old password can
                  go.
                format: int64
                nullable: true
                type: integer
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
              expiresAt:
                description: The earliest of `spec.expiresAt` and what its certificates and tokens say.
                format: date-time
                nullable: true
                type: string
              fingerprint:
                description: >-
                  Tells the controller that the material has changed. It is keyed, so no password
                  can be guessed from it.
                nullable: true
                type: string
              identityRef:
                description: The Cluster API identity that stands for it.
                nullable: true
                properties:
                  apiVersion:
                    description: "May be left out: the kind decides it."
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The kind.
                    enum:
                    - AWSClusterStaticIdentity
                    - AWSClusterRoleIdentity
                    - AWSClusterControllerIdentity
                    - AzureClusterIdentity
                    - VSphereClusterIdentity
                    - OpenStackClusterIdentity
                    type: string
                  name:
                    description: The identity.
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: For an AzureClusterIdentity. Without it, `nave-system`.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              revision:
                description: Counts up whenever usable material, or where it may be sent, changes.
                format: int64
                nullable: true
                type: integer
              secrets:
                description: The Secrets that hold its material, as last read.
                items:
                  properties:
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    resourceVersion:
                      description: The version that the rest of this status describes.
                      type: string
                  required:
                  - name
                  - namespace
                  - resourceVersion
                  type: object
                type: array
              source:
                description: "Whose it is: this namespace's, or a lead's."
                enum:
                - Own
                - Granted
                - null
                nullable: true
                type: string
              state:
                description: "`Expired` and `Invalid` stop new use."
                enum:
                - Ready
                - Expiring
                - Expired
                - Invalid
                - null
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Credential
        type: object
    served: true
    storage: true
    subresources:
      status: {}
