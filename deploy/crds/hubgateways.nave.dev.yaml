# Generated from the types in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hubgateways.nave.dev
spec:
  group: nave.dev
  names:
    categories:
    - nave
    kind: HubGateway
    plural: hubgateways
    singular: hubgateway
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.expose.type
      name: Type
      type: string
    - jsonPath: .status.address
      name: Address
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
        description: >-
          The hub's gateways, which hold the agents' links and serve consoles. Only the
          one named default counts.
        properties:
          spec:
            description: Where the gateways are.
            properties:
              expose:
                description: How agents reach them.
                properties:
                  apiHost:
                    description: >-
                      The name or IPv4 address at which the hub's API server reaches them. Without
                      it, `host`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9.-]+$
                    type: string
                  apiPort:
                    default: 8443
                    description: The port at which it does.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  host:
                    description: The name or address that agents dial.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9.:-]+$
                    type: string
                  port:
                    default: 7443
                    description: The port that agents dial.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  type:
                    description: "`External` names gateways that something else runs."
                    enum:
                    - External
                    type: string
                required:
                - host
                - type
                type: object
            required:
            - expose
            type: object
          status:
            nullable: true
            properties:
              address:
                description: The `host:port` that join tokens carry.
                nullable: true
                type: string
              caPin:
                description: The SHA-256 of the CA's public key, which join tokens carry too.
                nullable: true
                type: string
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
            type: object
        required:
        - spec
        title: HubGateway
        type: object
    served: true
    storage: true
    subresources:
      status: {}
