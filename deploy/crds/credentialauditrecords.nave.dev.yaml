# Generated from the types in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: credentialauditrecords.nave.dev
spec:
  group: nave.dev
  names:
    kind: CredentialAuditRecord
    plural: credentialauditrecords
    shortNames:
    - car
    singular: credentialauditrecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.outcome
      name: Outcome
      type: string
    - jsonPath: .spec.object.kind
      name: Kind
      type: string
    - jsonPath: .spec.object.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.object.name
      name: Object
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Who did what to a credential, when, and with what outcome.
        properties:
          spec:
            description: It cannot be changed. Its name begins with its time, so a list is in order.
            properties:
              action:
                description: What.
                enum:
                - Create
                - Update
                - Delete
                - Read
                - Rotate
                - Use
                - Deliver
                - Withdraw
                type: string
              credentials:
                description: The credentials that this concerns, as `namespace/name`.
                items:
                  type: string
                type: array
              groups:
                description: Their groups.
                items:
                  type: string
                type: array
              impersonator:
                description: Who acted in that user's name. Only the API server's audit webhook tells.
                nullable: true
                type: string
              message:
                description: >-
                  Which fields changed, which revision arrived, or why it was refused. Never a
                  value from a Secret.
                nullable: true
                type: string
              namespaces:
                description: "The other namespaces that it concerns: those that a grant gains or loses, a thousand to a record, or that of a use."
                items:
                  type: string
                type: array
              object:
                description: To what.
                properties:
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name. A list or a watch has none.
                    nullable: true
                    type: string
                  namespace:
                    description: Its namespace. A list without one covers all of them.
                    nullable: true
                    type: string
                required:
                - kind
                type: object
              outcome:
                description: "`Attempted` passed Nave's admission, and `Committed` follows once it has taken effect."
                enum:
                - Attempted
                - Committed
                - Refused
                type: string
              time:
                description: When.
                format: date-time
                type: string
              user:
                description: >-
                  Who, as the API server knows them. What Nave does by itself is under the
                  controller's account.
                type: string
            required:
            - action
            - object
            - outcome
            - time
            - user
            type: object
            x-kubernetes-validations:
            - message: an audit record cannot be changed
              rule: self == oldSelf
        required:
        - spec
        title: CredentialAuditRecord
        type: object
    selectableFields:
    - jsonPath: .spec.user
    served: true
    storage: true
