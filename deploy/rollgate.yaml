# Made by generate.sh from the chart. Do not edit.
---
# Source: rollgate/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rollgate
      app.kubernetes.io/instance: rollgate

---
# Source: rollgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rolloutplans.rollgate.dev
spec:
  group: rollgate.dev
  names:
    categories:
    - rollgate
    kind: RolloutPlan
    plural: rolloutplans
    singular: rolloutplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="Valid")].message
      name: Summary
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A plan for the workloads in its namespace that name it in the label
          rollgate.dev/plan.
        properties:
          spec:
            description: How changes to a workload are approved and rolled out. Every field is optional.
            properties:
              alerts:
                description: >-
                  Where to send a message when a change is held, waits for an approval, is
                  promoted or fails. At most 5.
                items:
                  properties:
                    name:
                      description: Names the alert in the status.
                      type: string
                    secretRef:
                      description: Credentials. Without url, its key address holds the URL.
                      properties:
                        name:
                          description: >-
                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                            start with oauth2_ or aws_, or google_service_account.
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    severity:
                      description: "The least severity that is sent: Info (the default: also held and promoted), Warning (also waiting) or Error (only failed)."
                      enum:
                      - Info
                      - Warning
                      - Error
                      type: string
                    type:
                      description: "The format: Slack, Teams, Discord, GoogleChat or Webhook."
                      enum:
                      - Slack
                      - Teams
                      - Discord
                      - GoogleChat
                      - Webhook
                      type: string
                    url:
                      description: >-
                        Where to POST. Anyone who can read plans sees it, so keep a chat's URL in the
                        Secret.
                      type: string
                  required:
                  - name
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              analysis:
                description: Checks that judge the canary during its steps.
                properties:
                  checks:
                    description: >-
                      At most 20. They run from the moment a step is reached until it is left, also
                      at gates and in pauses.
                    items:
                      properties:
                        compare:
                          description: >-
                            Judges a probe or Prometheus counters against stable's over the same time, in
                            place of fixed limits. Write {} for the defaults.
                          properties:
                            negligible:
                              description: >-
                                It also passes once less than this percentage of its requests is shown to be
                                bad. Default 1.
                              format: double
                              type: number
                            slowerThan:
                              description: >-
                                Count requests that take longer than this as bad. For a probe, errors stay bad
                                too.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            tolerance:
                              description: >-
                                The canary passes once it is shown to have less than this multiple of stable's
                                rate of bad requests. Default 2.
                              format: double
                              type: number
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        count:
                          description: How many measurements in a row must pass in each step. Default 1.
                          format: int64
                          minimum: 0.0
                          type: integer
                        initialDelay:
                          description: How much of the start of each step is not measured. Default 0.
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        interval:
                          description: Overrides analysis.interval.
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        job:
                          description: A Kubernetes Job that must succeed.
                          properties:
                            cronJob:
                              description: >-
                                A suspended CronJob with the label rollgate.dev/runnable=true, in the
                                workload's namespace. Each measurement runs its Job once. It may be a template.
                              type: string
                          required:
                          - cronJob
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        logs:
                          description: >-
                            Fails on an error in the canary's logs that stable does not log, or logs far
                            more rarely. Write {} for the defaults. It needs the chart's logs.namespaces.
                          properties:
                            container:
                              description: "Read only this container. Default: the first 4, sidecars included."
                              type: string
                            ignore:
                              description: >-
                                Regular expressions. An error does not count if one matches a part of its line,
                                or of its pattern. At most 20.
                              items:
                                type: string
                              type: array
                            minLines:
                              description: "An error that stable lacks fails once it has this many lines. Default: once it has come too often to be chance, given how much of stable's log was read."
                              format: int64
                              minimum: 0.0
                              type: integer
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        max:
                          description: "The greatest value that passes: a number, or a template that gives one."
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          description: "The least value of a prometheus or web check that passes: a number, or a template that gives one."
                          x-kubernetes-preserve-unknown-fields: true
                        mode:
                          description: >-
                            Decide (the default), or Report, which shows the results and neither halts nor
                            rolls back.
                          enum:
                          - Decide
                          - Report
                          type: string
                        name:
                          description: Names the check in steps and in the status.
                          type: string
                        onNoData:
                          description: "What an empty or NaN result means: Wait (the default; fails at progressDeadline), Fail or Pass. An error never passes. Pass also lets an inconclusive comparison through."
                          enum:
                          - Wait
                          - Fail
                          - Pass
                          type: string
                        optional:
                          description: >-
                            If true, the check is skipped for a workload that it cannot apply to, such as a
                            probe of pods with no port. Missing data never skips it.
                          type: boolean
                        probe:
                          description: >-
                            Rollgate sends requests to the canary's pods, and judges their success and
                            latency.
                          properties:
                            body:
                              description: The request's body. Values in it are escaped for a JSON string.
                              type: string
                            expectStatus:
                              description: "The statuses that count as success. Default: 200 to 399."
                              items:
                                format: int64
                                minimum: 0.0
                                type: integer
                              type: array
                            expectText:
                              description: Text that a successful response must contain.
                              type: string
                            gateway:
                              description: >-
                                The URL of the route's gateway, such as http://traefik.traefik. Requests then
                                go through the route, to both sides. That is load for other checks, so it needs
                                mode Report. The header host defaults to the route's first host name.
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              description: Request headers. Their values may be templates.
                              type: object
                            maxP99:
                              description: >-
                                The most that the 99th percentile of latency may be, such as 500ms. It may be a
                                template.
                              type: string
                            method:
                              description: Default GET.
                              type: string
                            minSuccessRate:
                              description: "The percentage of requests that must succeed: a number, or a template that gives one. Default 99."
                              x-kubernetes-preserve-unknown-fields: true
                            path:
                              description: The path and query. It may be a template. Default /.
                              type: string
                            port:
                              description: "The pods' port. Default: the first that the Service targets, or with no Service the first that the pods declare."
                              format: int64
                              minimum: 0.0
                              type: integer
                            protocol:
                              description: >-
                                HTTP1 (the default), HTTP2 without TLS, or GRPC, which calls the standard
                                health service.
                              enum:
                              - HTTP1
                              - HTTP2
                              - GRPC
                              type: string
                            rate:
                              description: Requests a second, over all canary pods, up to 200. Default 10.
                              format: int64
                              minimum: 0.0
                              type: integer
                            timeout:
                              description: A request that takes longer has failed. At most 10s. Default 2s.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prometheus:
                          description: A PromQL query that gives one number.
                          properties:
                            address:
                              description: The server's URL, such as http://prometheus.monitoring:9090.
                              type: string
                            builtin:
                              description: "In place of a query: request-success-rate, in percent, or request-duration, the 99th percentile in milliseconds."
                              enum:
                              - request-success-rate
                              - request-duration
                              type: string
                            counters:
                              description: "In place of a query, for compare: the counters of requests."
                              properties:
                                bad:
                                  description: A selector for the bad ones among them.
                                  type: string
                                good:
                                  description: In place of bad, a selector for the good ones, such as a histogram's bucket.
                                  type: string
                                total:
                                  description: >-
                                    A series selector for all requests of one side, which it names by {{ side.hash
                                    }} or {{ side.service }}.
                                  type: string
                              required:
                              - total
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            from:
                              description: "Whose metrics the builtin reads: Istio, Traefik, IngressNginx or Pod."
                              enum:
                              - Istio
                              - Traefik
                              - IngressNginx
                              - Pod
                              type: string
                            ignoreWarnings:
                              description: >-
                                If true, a result counts though it comes with warnings. By default that is an
                                error, because the data may be partial.
                              type: boolean
                            query:
                              description: >-
                                The query, as a template. Select the canary by {{ canary.hash }} or {{
                                canary.service }}.
                              type: string
                            secretRef:
                              description: Credentials for the server.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - address
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        web:
                          description: A JSON endpoint that gives one number.
                          properties:
                            account:
                              description: For NewRelic, the account's id.
                              format: int64
                              minimum: 0.0
                              type: integer
                            body:
                              description: A JSON body, as a template. With one the request is a POST, and otherwise a GET.
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              description: Request headers. Their values may be templates.
                              type: object
                            jsonPath:
                              description: >-
                                An RFC 9535 JSONPath that selects one number, or a string that holds one, such
                                as $.errors.rate.
                              type: string
                            preset:
                              description: "In place of jsonPath and body, a service whose API is known: Datadog, NewRelic, Dynatrace, Graphite or CloudWatch."
                              enum:
                              - Datadog
                              - NewRelic
                              - Dynatrace
                              - Graphite
                              - CloudWatch
                              type: string
                            query:
                              description: >-
                                The preset's query, as a template, with no time range. It is asked about the
                                last interval.
                              type: string
                            secretRef:
                              description: Credentials for the endpoint.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            url:
                              description: >-
                                The URL, as a template. With a preset it is the service's address, such as
                                https://api.datadoghq.com.
                              type: string
                          required:
                          - url
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  failureThreshold:
                    description: >-
                      This many failed measurements of one check, or calls of one pre-rollout or
                      rollout hook, roll back. One already halts the step. Default 2.
                    format: int64
                    minimum: 0.0
                    type: integer
                  interval:
                    description: >-
                      How much time one measurement covers, and how long a hook is left before it is
                      asked again. Default 30s.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              bake:
                description: >-
                  Keeps the checks running after the promotion. A failure or a rollback meanwhile
                  brings the earlier version back.
                properties:
                  checks:
                    description: "The names of the checks that go on meanwhile. Default: all."
                    items:
                      type: string
                    type: array
                  duration:
                    description: >-
                      How long, from the moment at which the new pods have replaced the old ones and
                      have their requests.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                required:
                - duration
                type: object
                x-kubernetes-preserve-unknown-fields: true
              blockers:
                description: Alerts and queries that have the effect of a freeze while they fire. At most 10.
                items:
                  properties:
                    alertmanager:
                      description: It blocks while a matching alert fires and is not silenced.
                      properties:
                        address:
                          description: Alertmanager's URL, such as http://alertmanager.monitoring:9093.
                          type: string
                        matchers:
                          description: >-
                            An alert must match all of these, as in severity="page". They may be templates
                            with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                          items:
                            type: string
                          type: array
                        secretRef:
                          description: Credentials for the server.
                          properties:
                            name:
                              description: >-
                                A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                start with oauth2_ or aws_, or google_service_account.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - address
                      - matchers
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Names the blocker in the status.
                      type: string
                    onError:
                      description: "What it means if the source cannot be reached, or answers with an error: Block (the default) or Pass."
                      enum:
                      - Block
                      - Pass
                      type: string
                    prometheus:
                      description: It blocks while a query returns any series.
                      properties:
                        address:
                          description: Prometheus' URL, such as http://prometheus.monitoring:9090.
                          type: string
                        query:
                          description: >-
                            A query that is empty while all is well, such as slo:burn_rate > 2. It may be a
                            template with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                          type: string
                        secretRef:
                          description: Credentials for the server.
                          properties:
                            name:
                              description: >-
                                A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                start with oauth2_ or aws_, or google_service_account.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - address
                      - query
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              canaryLabels:
                additionalProperties:
                  type: string
                description: >-
                  Labels for the canary's pods. They are taken off at the promotion, without a
                  restart.
                type: object
              capacity:
                description: >-
                  Surge (the default) keeps stable at full size. Replace shrinks it as the canary
                  grows, within the Deployment's maxSurge and maxUnavailable.
                enum:
                - Surge
                - Replace
                type: string
              fastTrack:
                description: Which changes skip the steps. A restart always does.
                properties:
                  previous:
                    description: >-
                      A return to one of this many earlier stable templates skips the steps, unless
                      that template was undone or rolled back. 0 turns that off. Default 1.
                    format: int64
                    minimum: 0.0
                    type: integer
                  skipGates:
                    description: >-
                      Whether a restart or such a return also skips confirmRollout and
                      confirmPromotion. Default false.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              freezes:
                description: >-
                  Times in which no revision starts, leaves a step or begins its promotion.
                  Rollbacks go on. At most 20.
                items:
                  properties:
                    from:
                      description: "When it begins, as in 2030-12-23T18:00:00+01:00. Default: now."
                      format: date-time
                      type: string
                    reason:
                      description: Why. Whoever waits is shown this.
                      type: string
                    until:
                      description: "When it ends. Default: when it is removed from the plan."
                      format: date-time
                      type: string
                  required:
                  - reason
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              gateConfig:
                description: >-
                  Also hold edits of the ConfigMaps that the workload uses, and of Secrets with
                  the label rollgate.dev/gated=true. Turning it on or off is itself a revision. It
                  needs the chart's configMaps.namespaces.
                type: boolean
              gates:
                description: Approvals that a revision needs. An absent gate is open.
                properties:
                  confirmPromotion:
                    description: >-
                      Must be passed after the last step, before the stable pods are replaced. Write
                      {} for one approval.
                    nullable: true
                    properties:
                      after:
                        description: >-
                          The gate is passed only once the same change has succeeded in each of these
                          places. At most 10.
                        items:
                          properties:
                            by:
                              description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                              enum:
                              - Images
                              - Release
                              type: string
                            namespace:
                              description: >-
                                The namespace of the workload that goes first, which has the same kind and
                                name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                workload's own.
                              type: string
                            secretRef:
                              description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            soak:
                              description: For how long after its success it must not have been rolled back. Default 0.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            url:
                              description: For another cluster, the URL of its Rollgate's HTTP API.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      allowSelfApproval:
                        description: >-
                          Whether those who changed the template since it was last stable may approve it.
                          Default true.
                        type: boolean
                      approvals:
                        description: >-
                          How many different people must approve, from 1 to 10, or 0 for a gate that has
                          only windows or after. Default 1.
                        format: int64
                        minimum: 0.0
                        type: integer
                      groups:
                        description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                        items:
                          type: string
                        type: array
                      timeout:
                        description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      windows:
                        description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                        items:
                          properties:
                            days:
                              description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              type: array
                            from:
                              description: "When it opens, as in \"09:00\". Default: at midnight."
                              type: string
                            timeZone:
                              description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                              type: string
                            until:
                              description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  confirmRollout:
                    description: Must be passed before any new pod starts. Write {} for one approval.
                    nullable: true
                    properties:
                      after:
                        description: >-
                          The gate is passed only once the same change has succeeded in each of these
                          places. At most 10.
                        items:
                          properties:
                            by:
                              description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                              enum:
                              - Images
                              - Release
                              type: string
                            namespace:
                              description: >-
                                The namespace of the workload that goes first, which has the same kind and
                                name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                workload's own.
                              type: string
                            secretRef:
                              description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            soak:
                              description: For how long after its success it must not have been rolled back. Default 0.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            url:
                              description: For another cluster, the URL of its Rollgate's HTTP API.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      allowSelfApproval:
                        description: >-
                          Whether those who changed the template since it was last stable may approve it.
                          Default true.
                        type: boolean
                      approvals:
                        description: >-
                          How many different people must approve, from 1 to 10, or 0 for a gate that has
                          only windows or after. Default 1.
                        format: int64
                        minimum: 0.0
                        type: integer
                      groups:
                        description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                        items:
                          type: string
                        type: array
                      timeout:
                        description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      windows:
                        description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                        items:
                          properties:
                            days:
                              description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              type: array
                            from:
                              description: "When it opens, as in \"09:00\". Default: at midnight."
                              type: string
                            timeZone:
                              description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                              type: string
                            until:
                              description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              historyLimit:
                description: >-
                  How many finished revisions to keep for each workload, up to 100. The newest is
                  always kept. Default 10.
                format: int64
                minimum: 0.0
                type: integer
              hooks:
                description: Calls to your own services, with Flagger's hook types and payload. At most 20.
                items:
                  properties:
                    async:
                      description: "For a pre-rollout or rollout hook: its yes only means that it has begun, and it POSTs its verdict to the payload's callbackUrl."
                      type: boolean
                    metadata:
                      additionalProperties:
                        type: string
                      description: Sent in the payload, unchanged unless templated is set.
                      type: object
                    name:
                      description: Names the hook in the status and in its payload.
                      type: string
                    retries:
                      description: >-
                        Further attempts, up to 5, after no answer, a 429, or a 5xx other than 501.
                        Default 0.
                      format: int64
                      minimum: 0.0
                      type: integer
                    secretRef:
                      description: >-
                        Credentials for the receiver. With the key signing-key, the payload is also
                        signed.
                      properties:
                        name:
                          description: >-
                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                            start with oauth2_ or aws_, or google_service_account.
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    templated:
                      description: >-
                        Fill in the templates in the values of metadata, such as {{ canary.url }} and
                        {{ vars.NAME }}.
                      type: boolean
                    timeout:
                      description: >-
                        For each attempt, up to 10m, by default 10s. With async it is for the verdict,
                        up to 24h, by default 10m.
                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                      type: string
                    type:
                      description: "When it is called: confirm-rollout, pre-rollout, rollout (the default), confirm-traffic-increase, confirm-promotion, post-rollout, rollback or event."
                      enum:
                      - confirm-rollout
                      - pre-rollout
                      - rollout
                      - confirm-traffic-increase
                      - confirm-promotion
                      - post-rollout
                      - rollback
                      - event
                      type: string
                    url:
                      description: Gets a POST with JSON. Status 200, 201 or 202 means yes.
                      type: string
                  required:
                  - name
                  - url
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              onDeadline:
                description: "What a missed progressDeadline does: Rollback (the default), or Report, which only sets the condition Stalled."
                enum:
                - Rollback
                - Report
                type: string
              onFailure:
                description: "What a failure does to a StatefulSet's new pods: Rollback (the default), or Stop, which leaves them until a person decides. Use Stop if a release migrates data."
                enum:
                - Rollback
                - Stop
                type: string
              progressDeadline:
                description: >-
                  How long a revision may go without progress. Time at a gate or in a pause does
                  not count. Default 10m.
                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                type: string
              readyThreshold:
                description: >-
                  For a DaemonSet, the percentage of nodes that must have an available pod. The
                  others are excused after a minute. Default 100.
                format: int64
                minimum: 0.0
                type: integer
              startupGrace:
                description: >-
                  How long a new pod may wait for its image, a Secret or a ConfigMap before the
                  revision fails. Default 3m.
                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                type: string
              steps:
                description: >-
                  The stages of the canary, numbered from 1. With none, only the gates apply. At
                  most 50.
                items:
                  properties:
                    baseline:
                      description: >-
                        Run as many new pods of the stable template as the canary has, with the same
                        weight. Checks with compare judge against them.
                      type: boolean
                    checks:
                      description: "The names of the checks that must pass in this step. Default: all of them."
                      items:
                        type: string
                      type: array
                    duration:
                      description: How long to stay once the pods are ready and the weight is set, such as 2m.
                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                      type: string
                    gate:
                      description: >-
                        Wait for confirm-step after the duration and the checks. Write {} for one
                        approval.
                      nullable: true
                      properties:
                        after:
                          description: >-
                            The gate is passed only once the same change has succeeded in each of these
                            places. At most 10.
                          items:
                            properties:
                              by:
                                description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                                enum:
                                - Images
                                - Release
                                type: string
                              namespace:
                                description: >-
                                  The namespace of the workload that goes first, which has the same kind and
                                  name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                  list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                  workload's own.
                                type: string
                              secretRef:
                                description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                                properties:
                                  name:
                                    description: >-
                                      A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                      cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                      header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                      start with oauth2_ or aws_, or google_service_account.
                                    type: string
                                required:
                                - name
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              soak:
                                description: For how long after its success it must not have been rolled back. Default 0.
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                              url:
                                description: For another cluster, the URL of its Rollgate's HTTP API.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        allowSelfApproval:
                          description: >-
                            Whether those who changed the template since it was last stable may approve it.
                            Default true.
                          type: boolean
                        approvals:
                          description: >-
                            How many different people must approve, from 1 to 10, or 0 for a gate that has
                            only windows or after. Default 1.
                          format: int64
                          minimum: 0.0
                          type: integer
                        groups:
                          description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                          items:
                            type: string
                          type: array
                        timeout:
                          description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        windows:
                          description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                          items:
                            properties:
                              days:
                                description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                                items:
                                  enum:
                                  - Mon
                                  - Tue
                                  - Wed
                                  - Thu
                                  - Fri
                                  - Sat
                                  - Sun
                                  type: string
                                type: array
                              from:
                                description: "When it opens, as in \"09:00\". Default: at midnight."
                                type: string
                              timeZone:
                                description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                                type: string
                              until:
                                description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    increment:
                      description: >-
                        Reach the weight in rises of this many points. Each is a step of its own, with
                        this duration and these checks. The gate comes after the last.
                      format: int64
                      minimum: 0.0
                      type: integer
                    match:
                      description: >-
                        Requests that match one of these go to the canary, and the weight splits the
                        rest. At most 8.
                      items:
                        description: All that one entry names must hold.
                        properties:
                          cookie:
                            description: A cookie with an exact value.
                            properties:
                              name:
                                description: Its name.
                                type: string
                              value:
                                description: Its value.
                                type: string
                            required:
                            - name
                            - value
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          headers:
                            description: Request headers.
                            items:
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                type:
                                  description: >-
                                    Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                    since routers differ without.
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  description: Its value.
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          method:
                            description: The HTTP method, such as GET.
                            type: string
                          path:
                            description: The path.
                            properties:
                              type:
                                description: PathPrefix (the default), which compares whole segments, or Exact.
                                enum:
                                - PathPrefix
                                - Exact
                                type: string
                              value:
                                description: A path that starts with a slash.
                                type: string
                            required:
                            - value
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          queryParams:
                            description: Query parameters.
                            items:
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                type:
                                  description: >-
                                    Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                    since routers differ without.
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  description: Its value.
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    mirror:
                      description: Requests to copy to the canary, whose answers are dropped. Write [{}] for all.
                      items:
                        properties:
                          match:
                            description: "Copy only requests that match one of these. Default: all."
                            items:
                              description: All that one entry names must hold.
                              properties:
                                cookie:
                                  description: A cookie with an exact value.
                                  properties:
                                    name:
                                      description: Its name.
                                      type: string
                                    value:
                                      description: Its value.
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                headers:
                                  description: Request headers.
                                  items:
                                    properties:
                                      name:
                                        description: Its name.
                                        type: string
                                      type:
                                        description: >-
                                          Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                          since routers differ without.
                                        enum:
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: Its value.
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                method:
                                  description: The HTTP method, such as GET.
                                  type: string
                                path:
                                  description: The path.
                                  properties:
                                    type:
                                      description: PathPrefix (the default), which compares whole segments, or Exact.
                                      enum:
                                      - PathPrefix
                                      - Exact
                                      type: string
                                    value:
                                      description: A path that starts with a slash.
                                      type: string
                                  required:
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                queryParams:
                                  description: Query parameters.
                                  items:
                                    properties:
                                      name:
                                        description: Its name.
                                        type: string
                                      type:
                                        description: >-
                                          Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                          since routers differ without.
                                        enum:
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: Its value.
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          percent:
                            description: The percentage of requests to copy, from 1 to 100. Default 100.
                            format: int64
                            minimum: 0.0
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    nodes:
                      description: >-
                        For a DaemonSet, how the nodes that this step adds are chosen. Other kinds
                        ignore it.
                      properties:
                        selector:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels that the nodes must have. The step's replicas then counts among these
                            nodes.
                          type: object
                        spreadOver:
                          description: >-
                            A node label, such as topology.kubernetes.io/zone, over whose values the nodes
                            are spread evenly.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    replicas:
                      anyOf:
                      - {}
                      - {}
                      description: "Canary pods, as a count or a share such as 25%. Default: the share of the weight or the mirror, rounded up, or 1 for a match. Never fewer than in an earlier step, nor more than the workload's replicas. For a DaemonSet it counts nodes."
                      x-kubernetes-int-or-string: true
                    weight:
                      description: "The percentage of requests for the canary, from 0 to 100. It cannot fall. Default: the previous step's, or 0."
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              traffic:
                description: How requests reach the canary.
                properties:
                  canaryService:
                    description: "The name of the Service that Rollgate creates for the canary pods, with routes or for blue/green. Default: SERVICE-canary."
                    type: string
                  drain:
                    description: >-
                      How long canary pods and their Service outlive their last share of traffic.
                      Default 30s.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                  handBack:
                    description: "After the promotion, returns the canary's weight to the Service in steps. Default: at once."
                    properties:
                      decrement:
                        description: By how many percentage points the weight falls each time.
                        format: int64
                        minimum: 0.0
                        type: integer
                      interval:
                        description: The time between two falls.
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                    required:
                    - decrement
                    - interval
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  routes:
                    description: >-
                      The routes whose weights Rollgate moves. With none, traffic splits by pod
                      count, or the Service switches if a step has pods and weight 0.
                    items:
                      properties:
                        assumeFeatures:
                          description: >-
                            Features that the router has although its GatewayClass or IngressClass does not
                            show them, by the names in Rollgate's message.
                          items:
                            type: string
                          type: array
                        kind:
                          description: >-
                            HTTPRoute, GRPCRoute, Ingress, TraefikService, VirtualService, or a kind that
                            the installer has declared.
                          type: string
                        name:
                          description: "One route, by its name without a namespace. Default: all that point at the Service."
                          type: string
                        optional:
                          description: "If true, a workload that has no such route is split by pod count. Default: its rollout waits for the route."
                          type: boolean
                        settle:
                          description: "The least time that a change of the route is given to take effect, for a load balancer that reports it sooner. Default: until its status shows the change, or 3s if it never does."
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        splitBy:
                          description: "For a VirtualService: Host (the default) sends the canary's share to its own Service, and Subset to a subset that Rollgate adds to your DestinationRule."
                          enum:
                          - Host
                          - Subset
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  service:
                    description: "The Service in front of the workload. Default: the Service with the workload's name, or else the only one that selects its pods."
                    type: string
                  sticky:
                    description: >-
                      Keeps each client on the side that it first met, by a cookie. The weight then
                      splits new clients. Write {} for the defaults.
                    properties:
                      cookie:
                        description: "The cookie's name. Workloads behind one host need different ones. Default: rollgate-SERVICE."
                        type: string
                      maxAge:
                        description: "How long a client keeps it. Default: until the browser closes."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              vars:
                additionalProperties:
                  type: string
                description: >-
                  Values for {{ vars.NAME }} in checks and in templated hooks. A workload's
                  annotation rollgate.dev/var.NAME overrides one.
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether Rollgate can run this plan.
            properties:
              conditions:
                description: >-
                  One condition, Valid. Its message sums the plan up, after any warnings, or says
                  what to correct.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the plan that the conditions describe.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - conditions
            - observedGeneration
            type: object
        title: RolloutPlan
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clusterrolloutplans.rollgate.dev
spec:
  group: rollgate.dev
  names:
    categories:
    - rollgate
    kind: ClusterRolloutPlan
    plural: clusterrolloutplans
    singular: clusterrolloutplan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="Valid")].message
      name: Summary
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A plan for any workload or Namespace that names it in the label
          rollgate.dev/plan.
        properties:
          spec:
            description: How changes to a workload are approved and rolled out. Every field is optional.
            properties:
              alerts:
                description: >-
                  Where to send a message when a change is held, waits for an approval, is
                  promoted or fails. At most 5.
                items:
                  properties:
                    name:
                      description: Names the alert in the status.
                      type: string
                    secretRef:
                      description: Credentials. Without url, its key address holds the URL.
                      properties:
                        name:
                          description: >-
                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                            start with oauth2_ or aws_, or google_service_account.
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    severity:
                      description: "The least severity that is sent: Info (the default: also held and promoted), Warning (also waiting) or Error (only failed)."
                      enum:
                      - Info
                      - Warning
                      - Error
                      type: string
                    type:
                      description: "The format: Slack, Teams, Discord, GoogleChat or Webhook."
                      enum:
                      - Slack
                      - Teams
                      - Discord
                      - GoogleChat
                      - Webhook
                      type: string
                    url:
                      description: >-
                        Where to POST. Anyone who can read plans sees it, so keep a chat's URL in the
                        Secret.
                      type: string
                  required:
                  - name
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              analysis:
                description: Checks that judge the canary during its steps.
                properties:
                  checks:
                    description: >-
                      At most 20. They run from the moment a step is reached until it is left, also
                      at gates and in pauses.
                    items:
                      properties:
                        compare:
                          description: >-
                            Judges a probe or Prometheus counters against stable's over the same time, in
                            place of fixed limits. Write {} for the defaults.
                          properties:
                            negligible:
                              description: >-
                                It also passes once less than this percentage of its requests is shown to be
                                bad. Default 1.
                              format: double
                              type: number
                            slowerThan:
                              description: >-
                                Count requests that take longer than this as bad. For a probe, errors stay bad
                                too.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            tolerance:
                              description: >-
                                The canary passes once it is shown to have less than this multiple of stable's
                                rate of bad requests. Default 2.
                              format: double
                              type: number
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        count:
                          description: How many measurements in a row must pass in each step. Default 1.
                          format: int64
                          minimum: 0.0
                          type: integer
                        initialDelay:
                          description: How much of the start of each step is not measured. Default 0.
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        interval:
                          description: Overrides analysis.interval.
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        job:
                          description: A Kubernetes Job that must succeed.
                          properties:
                            cronJob:
                              description: >-
                                A suspended CronJob with the label rollgate.dev/runnable=true, in the
                                workload's namespace. Each measurement runs its Job once. It may be a template.
                              type: string
                          required:
                          - cronJob
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        logs:
                          description: >-
                            Fails on an error in the canary's logs that stable does not log, or logs far
                            more rarely. Write {} for the defaults. It needs the chart's logs.namespaces.
                          properties:
                            container:
                              description: "Read only this container. Default: the first 4, sidecars included."
                              type: string
                            ignore:
                              description: >-
                                Regular expressions. An error does not count if one matches a part of its line,
                                or of its pattern. At most 20.
                              items:
                                type: string
                              type: array
                            minLines:
                              description: "An error that stable lacks fails once it has this many lines. Default: once it has come too often to be chance, given how much of stable's log was read."
                              format: int64
                              minimum: 0.0
                              type: integer
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        max:
                          description: "The greatest value that passes: a number, or a template that gives one."
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          description: "The least value of a prometheus or web check that passes: a number, or a template that gives one."
                          x-kubernetes-preserve-unknown-fields: true
                        mode:
                          description: >-
                            Decide (the default), or Report, which shows the results and neither halts nor
                            rolls back.
                          enum:
                          - Decide
                          - Report
                          type: string
                        name:
                          description: Names the check in steps and in the status.
                          type: string
                        onNoData:
                          description: "What an empty or NaN result means: Wait (the default; fails at progressDeadline), Fail or Pass. An error never passes. Pass also lets an inconclusive comparison through."
                          enum:
                          - Wait
                          - Fail
                          - Pass
                          type: string
                        optional:
                          description: >-
                            If true, the check is skipped for a workload that it cannot apply to, such as a
                            probe of pods with no port. Missing data never skips it.
                          type: boolean
                        probe:
                          description: >-
                            Rollgate sends requests to the canary's pods, and judges their success and
                            latency.
                          properties:
                            body:
                              description: The request's body. Values in it are escaped for a JSON string.
                              type: string
                            expectStatus:
                              description: "The statuses that count as success. Default: 200 to 399."
                              items:
                                format: int64
                                minimum: 0.0
                                type: integer
                              type: array
                            expectText:
                              description: Text that a successful response must contain.
                              type: string
                            gateway:
                              description: >-
                                The URL of the route's gateway, such as http://traefik.traefik. Requests then
                                go through the route, to both sides. That is load for other checks, so it needs
                                mode Report. The header host defaults to the route's first host name.
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              description: Request headers. Their values may be templates.
                              type: object
                            maxP99:
                              description: >-
                                The most that the 99th percentile of latency may be, such as 500ms. It may be a
                                template.
                              type: string
                            method:
                              description: Default GET.
                              type: string
                            minSuccessRate:
                              description: "The percentage of requests that must succeed: a number, or a template that gives one. Default 99."
                              x-kubernetes-preserve-unknown-fields: true
                            path:
                              description: The path and query. It may be a template. Default /.
                              type: string
                            port:
                              description: "The pods' port. Default: the first that the Service targets, or with no Service the first that the pods declare."
                              format: int64
                              minimum: 0.0
                              type: integer
                            protocol:
                              description: >-
                                HTTP1 (the default), HTTP2 without TLS, or GRPC, which calls the standard
                                health service.
                              enum:
                              - HTTP1
                              - HTTP2
                              - GRPC
                              type: string
                            rate:
                              description: Requests a second, over all canary pods, up to 200. Default 10.
                              format: int64
                              minimum: 0.0
                              type: integer
                            timeout:
                              description: A request that takes longer has failed. At most 10s. Default 2s.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        prometheus:
                          description: A PromQL query that gives one number.
                          properties:
                            address:
                              description: The server's URL, such as http://prometheus.monitoring:9090.
                              type: string
                            builtin:
                              description: "In place of a query: request-success-rate, in percent, or request-duration, the 99th percentile in milliseconds."
                              enum:
                              - request-success-rate
                              - request-duration
                              type: string
                            counters:
                              description: "In place of a query, for compare: the counters of requests."
                              properties:
                                bad:
                                  description: A selector for the bad ones among them.
                                  type: string
                                good:
                                  description: In place of bad, a selector for the good ones, such as a histogram's bucket.
                                  type: string
                                total:
                                  description: >-
                                    A series selector for all requests of one side, which it names by {{ side.hash
                                    }} or {{ side.service }}.
                                  type: string
                              required:
                              - total
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            from:
                              description: "Whose metrics the builtin reads: Istio, Traefik, IngressNginx or Pod."
                              enum:
                              - Istio
                              - Traefik
                              - IngressNginx
                              - Pod
                              type: string
                            ignoreWarnings:
                              description: >-
                                If true, a result counts though it comes with warnings. By default that is an
                                error, because the data may be partial.
                              type: boolean
                            query:
                              description: >-
                                The query, as a template. Select the canary by {{ canary.hash }} or {{
                                canary.service }}.
                              type: string
                            secretRef:
                              description: Credentials for the server.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - address
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        web:
                          description: A JSON endpoint that gives one number.
                          properties:
                            account:
                              description: For NewRelic, the account's id.
                              format: int64
                              minimum: 0.0
                              type: integer
                            body:
                              description: A JSON body, as a template. With one the request is a POST, and otherwise a GET.
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              description: Request headers. Their values may be templates.
                              type: object
                            jsonPath:
                              description: >-
                                An RFC 9535 JSONPath that selects one number, or a string that holds one, such
                                as $.errors.rate.
                              type: string
                            preset:
                              description: "In place of jsonPath and body, a service whose API is known: Datadog, NewRelic, Dynatrace, Graphite or CloudWatch."
                              enum:
                              - Datadog
                              - NewRelic
                              - Dynatrace
                              - Graphite
                              - CloudWatch
                              type: string
                            query:
                              description: >-
                                The preset's query, as a template, with no time range. It is asked about the
                                last interval.
                              type: string
                            secretRef:
                              description: Credentials for the endpoint.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            url:
                              description: >-
                                The URL, as a template. With a preset it is the service's address, such as
                                https://api.datadoghq.com.
                              type: string
                          required:
                          - url
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  failureThreshold:
                    description: >-
                      This many failed measurements of one check, or calls of one pre-rollout or
                      rollout hook, roll back. One already halts the step. Default 2.
                    format: int64
                    minimum: 0.0
                    type: integer
                  interval:
                    description: >-
                      How much time one measurement covers, and how long a hook is left before it is
                      asked again. Default 30s.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              bake:
                description: >-
                  Keeps the checks running after the promotion. A failure or a rollback meanwhile
                  brings the earlier version back.
                properties:
                  checks:
                    description: "The names of the checks that go on meanwhile. Default: all."
                    items:
                      type: string
                    type: array
                  duration:
                    description: >-
                      How long, from the moment at which the new pods have replaced the old ones and
                      have their requests.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                required:
                - duration
                type: object
                x-kubernetes-preserve-unknown-fields: true
              blockers:
                description: Alerts and queries that have the effect of a freeze while they fire. At most 10.
                items:
                  properties:
                    alertmanager:
                      description: It blocks while a matching alert fires and is not silenced.
                      properties:
                        address:
                          description: Alertmanager's URL, such as http://alertmanager.monitoring:9093.
                          type: string
                        matchers:
                          description: >-
                            An alert must match all of these, as in severity="page". They may be templates
                            with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                          items:
                            type: string
                          type: array
                        secretRef:
                          description: Credentials for the server.
                          properties:
                            name:
                              description: >-
                                A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                start with oauth2_ or aws_, or google_service_account.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - address
                      - matchers
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Names the blocker in the status.
                      type: string
                    onError:
                      description: "What it means if the source cannot be reached, or answers with an error: Block (the default) or Pass."
                      enum:
                      - Block
                      - Pass
                      type: string
                    prometheus:
                      description: It blocks while a query returns any series.
                      properties:
                        address:
                          description: Prometheus' URL, such as http://prometheus.monitoring:9090.
                          type: string
                        query:
                          description: >-
                            A query that is empty while all is well, such as slo:burn_rate > 2. It may be a
                            template with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                          type: string
                        secretRef:
                          description: Credentials for the server.
                          properties:
                            name:
                              description: >-
                                A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                start with oauth2_ or aws_, or google_service_account.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - address
                      - query
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              canaryLabels:
                additionalProperties:
                  type: string
                description: >-
                  Labels for the canary's pods. They are taken off at the promotion, without a
                  restart.
                type: object
              capacity:
                description: >-
                  Surge (the default) keeps stable at full size. Replace shrinks it as the canary
                  grows, within the Deployment's maxSurge and maxUnavailable.
                enum:
                - Surge
                - Replace
                type: string
              fastTrack:
                description: Which changes skip the steps. A restart always does.
                properties:
                  previous:
                    description: >-
                      A return to one of this many earlier stable templates skips the steps, unless
                      that template was undone or rolled back. 0 turns that off. Default 1.
                    format: int64
                    minimum: 0.0
                    type: integer
                  skipGates:
                    description: >-
                      Whether a restart or such a return also skips confirmRollout and
                      confirmPromotion. Default false.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              freezes:
                description: >-
                  Times in which no revision starts, leaves a step or begins its promotion.
                  Rollbacks go on. At most 20.
                items:
                  properties:
                    from:
                      description: "When it begins, as in 2030-12-23T18:00:00+01:00. Default: now."
                      format: date-time
                      type: string
                    reason:
                      description: Why. Whoever waits is shown this.
                      type: string
                    until:
                      description: "When it ends. Default: when it is removed from the plan."
                      format: date-time
                      type: string
                  required:
                  - reason
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              gateConfig:
                description: >-
                  Also hold edits of the ConfigMaps that the workload uses, and of Secrets with
                  the label rollgate.dev/gated=true. Turning it on or off is itself a revision. It
                  needs the chart's configMaps.namespaces.
                type: boolean
              gates:
                description: Approvals that a revision needs. An absent gate is open.
                properties:
                  confirmPromotion:
                    description: >-
                      Must be passed after the last step, before the stable pods are replaced. Write
                      {} for one approval.
                    nullable: true
                    properties:
                      after:
                        description: >-
                          The gate is passed only once the same change has succeeded in each of these
                          places. At most 10.
                        items:
                          properties:
                            by:
                              description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                              enum:
                              - Images
                              - Release
                              type: string
                            namespace:
                              description: >-
                                The namespace of the workload that goes first, which has the same kind and
                                name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                workload's own.
                              type: string
                            secretRef:
                              description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            soak:
                              description: For how long after its success it must not have been rolled back. Default 0.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            url:
                              description: For another cluster, the URL of its Rollgate's HTTP API.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      allowSelfApproval:
                        description: >-
                          Whether those who changed the template since it was last stable may approve it.
                          Default true.
                        type: boolean
                      approvals:
                        description: >-
                          How many different people must approve, from 1 to 10, or 0 for a gate that has
                          only windows or after. Default 1.
                        format: int64
                        minimum: 0.0
                        type: integer
                      groups:
                        description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                        items:
                          type: string
                        type: array
                      timeout:
                        description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      windows:
                        description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                        items:
                          properties:
                            days:
                              description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              type: array
                            from:
                              description: "When it opens, as in \"09:00\". Default: at midnight."
                              type: string
                            timeZone:
                              description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                              type: string
                            until:
                              description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  confirmRollout:
                    description: Must be passed before any new pod starts. Write {} for one approval.
                    nullable: true
                    properties:
                      after:
                        description: >-
                          The gate is passed only once the same change has succeeded in each of these
                          places. At most 10.
                        items:
                          properties:
                            by:
                              description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                              enum:
                              - Images
                              - Release
                              type: string
                            namespace:
                              description: >-
                                The namespace of the workload that goes first, which has the same kind and
                                name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                workload's own.
                              type: string
                            secretRef:
                              description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            soak:
                              description: For how long after its success it must not have been rolled back. Default 0.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            url:
                              description: For another cluster, the URL of its Rollgate's HTTP API.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      allowSelfApproval:
                        description: >-
                          Whether those who changed the template since it was last stable may approve it.
                          Default true.
                        type: boolean
                      approvals:
                        description: >-
                          How many different people must approve, from 1 to 10, or 0 for a gate that has
                          only windows or after. Default 1.
                        format: int64
                        minimum: 0.0
                        type: integer
                      groups:
                        description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                        items:
                          type: string
                        type: array
                      timeout:
                        description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      windows:
                        description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                        items:
                          properties:
                            days:
                              description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              type: array
                            from:
                              description: "When it opens, as in \"09:00\". Default: at midnight."
                              type: string
                            timeZone:
                              description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                              type: string
                            until:
                              description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              historyLimit:
                description: >-
                  How many finished revisions to keep for each workload, up to 100. The newest is
                  always kept. Default 10.
                format: int64
                minimum: 0.0
                type: integer
              hooks:
                description: Calls to your own services, with Flagger's hook types and payload. At most 20.
                items:
                  properties:
                    async:
                      description: "For a pre-rollout or rollout hook: its yes only means that it has begun, and it POSTs its verdict to the payload's callbackUrl."
                      type: boolean
                    metadata:
                      additionalProperties:
                        type: string
                      description: Sent in the payload, unchanged unless templated is set.
                      type: object
                    name:
                      description: Names the hook in the status and in its payload.
                      type: string
                    retries:
                      description: >-
                        Further attempts, up to 5, after no answer, a 429, or a 5xx other than 501.
                        Default 0.
                      format: int64
                      minimum: 0.0
                      type: integer
                    secretRef:
                      description: >-
                        Credentials for the receiver. With the key signing-key, the payload is also
                        signed.
                      properties:
                        name:
                          description: >-
                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                            start with oauth2_ or aws_, or google_service_account.
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    templated:
                      description: >-
                        Fill in the templates in the values of metadata, such as {{ canary.url }} and
                        {{ vars.NAME }}.
                      type: boolean
                    timeout:
                      description: >-
                        For each attempt, up to 10m, by default 10s. With async it is for the verdict,
                        up to 24h, by default 10m.
                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                      type: string
                    type:
                      description: "When it is called: confirm-rollout, pre-rollout, rollout (the default), confirm-traffic-increase, confirm-promotion, post-rollout, rollback or event."
                      enum:
                      - confirm-rollout
                      - pre-rollout
                      - rollout
                      - confirm-traffic-increase
                      - confirm-promotion
                      - post-rollout
                      - rollback
                      - event
                      type: string
                    url:
                      description: Gets a POST with JSON. Status 200, 201 or 202 means yes.
                      type: string
                  required:
                  - name
                  - url
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              onDeadline:
                description: "What a missed progressDeadline does: Rollback (the default), or Report, which only sets the condition Stalled."
                enum:
                - Rollback
                - Report
                type: string
              onFailure:
                description: "What a failure does to a StatefulSet's new pods: Rollback (the default), or Stop, which leaves them until a person decides. Use Stop if a release migrates data."
                enum:
                - Rollback
                - Stop
                type: string
              progressDeadline:
                description: >-
                  How long a revision may go without progress. Time at a gate or in a pause does
                  not count. Default 10m.
                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                type: string
              readyThreshold:
                description: >-
                  For a DaemonSet, the percentage of nodes that must have an available pod. The
                  others are excused after a minute. Default 100.
                format: int64
                minimum: 0.0
                type: integer
              startupGrace:
                description: >-
                  How long a new pod may wait for its image, a Secret or a ConfigMap before the
                  revision fails. Default 3m.
                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                type: string
              steps:
                description: >-
                  The stages of the canary, numbered from 1. With none, only the gates apply. At
                  most 50.
                items:
                  properties:
                    baseline:
                      description: >-
                        Run as many new pods of the stable template as the canary has, with the same
                        weight. Checks with compare judge against them.
                      type: boolean
                    checks:
                      description: "The names of the checks that must pass in this step. Default: all of them."
                      items:
                        type: string
                      type: array
                    duration:
                      description: How long to stay once the pods are ready and the weight is set, such as 2m.
                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                      type: string
                    gate:
                      description: >-
                        Wait for confirm-step after the duration and the checks. Write {} for one
                        approval.
                      nullable: true
                      properties:
                        after:
                          description: >-
                            The gate is passed only once the same change has succeeded in each of these
                            places. At most 10.
                          items:
                            properties:
                              by:
                                description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                                enum:
                                - Images
                                - Release
                                type: string
                              namespace:
                                description: >-
                                  The namespace of the workload that goes first, which has the same kind and
                                  name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                  list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                  workload's own.
                                type: string
                              secretRef:
                                description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                                properties:
                                  name:
                                    description: >-
                                      A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                      cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                      header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                      start with oauth2_ or aws_, or google_service_account.
                                    type: string
                                required:
                                - name
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              soak:
                                description: For how long after its success it must not have been rolled back. Default 0.
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                              url:
                                description: For another cluster, the URL of its Rollgate's HTTP API.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        allowSelfApproval:
                          description: >-
                            Whether those who changed the template since it was last stable may approve it.
                            Default true.
                          type: boolean
                        approvals:
                          description: >-
                            How many different people must approve, from 1 to 10, or 0 for a gate that has
                            only windows or after. Default 1.
                          format: int64
                          minimum: 0.0
                          type: integer
                        groups:
                          description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                          items:
                            type: string
                          type: array
                        timeout:
                          description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        windows:
                          description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                          items:
                            properties:
                              days:
                                description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                                items:
                                  enum:
                                  - Mon
                                  - Tue
                                  - Wed
                                  - Thu
                                  - Fri
                                  - Sat
                                  - Sun
                                  type: string
                                type: array
                              from:
                                description: "When it opens, as in \"09:00\". Default: at midnight."
                                type: string
                              timeZone:
                                description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                                type: string
                              until:
                                description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    increment:
                      description: >-
                        Reach the weight in rises of this many points. Each is a step of its own, with
                        this duration and these checks. The gate comes after the last.
                      format: int64
                      minimum: 0.0
                      type: integer
                    match:
                      description: >-
                        Requests that match one of these go to the canary, and the weight splits the
                        rest. At most 8.
                      items:
                        description: All that one entry names must hold.
                        properties:
                          cookie:
                            description: A cookie with an exact value.
                            properties:
                              name:
                                description: Its name.
                                type: string
                              value:
                                description: Its value.
                                type: string
                            required:
                            - name
                            - value
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          headers:
                            description: Request headers.
                            items:
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                type:
                                  description: >-
                                    Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                    since routers differ without.
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  description: Its value.
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          method:
                            description: The HTTP method, such as GET.
                            type: string
                          path:
                            description: The path.
                            properties:
                              type:
                                description: PathPrefix (the default), which compares whole segments, or Exact.
                                enum:
                                - PathPrefix
                                - Exact
                                type: string
                              value:
                                description: A path that starts with a slash.
                                type: string
                            required:
                            - value
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          queryParams:
                            description: Query parameters.
                            items:
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                type:
                                  description: >-
                                    Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                    since routers differ without.
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  description: Its value.
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    mirror:
                      description: Requests to copy to the canary, whose answers are dropped. Write [{}] for all.
                      items:
                        properties:
                          match:
                            description: "Copy only requests that match one of these. Default: all."
                            items:
                              description: All that one entry names must hold.
                              properties:
                                cookie:
                                  description: A cookie with an exact value.
                                  properties:
                                    name:
                                      description: Its name.
                                      type: string
                                    value:
                                      description: Its value.
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                headers:
                                  description: Request headers.
                                  items:
                                    properties:
                                      name:
                                        description: Its name.
                                        type: string
                                      type:
                                        description: >-
                                          Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                          since routers differ without.
                                        enum:
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: Its value.
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                method:
                                  description: The HTTP method, such as GET.
                                  type: string
                                path:
                                  description: The path.
                                  properties:
                                    type:
                                      description: PathPrefix (the default), which compares whole segments, or Exact.
                                      enum:
                                      - PathPrefix
                                      - Exact
                                      type: string
                                    value:
                                      description: A path that starts with a slash.
                                      type: string
                                  required:
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                queryParams:
                                  description: Query parameters.
                                  items:
                                    properties:
                                      name:
                                        description: Its name.
                                        type: string
                                      type:
                                        description: >-
                                          Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                          since routers differ without.
                                        enum:
                                        - Exact
                                        - RegularExpression
                                        type: string
                                      value:
                                        description: Its value.
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          percent:
                            description: The percentage of requests to copy, from 1 to 100. Default 100.
                            format: int64
                            minimum: 0.0
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    nodes:
                      description: >-
                        For a DaemonSet, how the nodes that this step adds are chosen. Other kinds
                        ignore it.
                      properties:
                        selector:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels that the nodes must have. The step's replicas then counts among these
                            nodes.
                          type: object
                        spreadOver:
                          description: >-
                            A node label, such as topology.kubernetes.io/zone, over whose values the nodes
                            are spread evenly.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    replicas:
                      anyOf:
                      - {}
                      - {}
                      description: "Canary pods, as a count or a share such as 25%. Default: the share of the weight or the mirror, rounded up, or 1 for a match. Never fewer than in an earlier step, nor more than the workload's replicas. For a DaemonSet it counts nodes."
                      x-kubernetes-int-or-string: true
                    weight:
                      description: "The percentage of requests for the canary, from 0 to 100. It cannot fall. Default: the previous step's, or 0."
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              traffic:
                description: How requests reach the canary.
                properties:
                  canaryService:
                    description: "The name of the Service that Rollgate creates for the canary pods, with routes or for blue/green. Default: SERVICE-canary."
                    type: string
                  drain:
                    description: >-
                      How long canary pods and their Service outlive their last share of traffic.
                      Default 30s.
                    pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                    type: string
                  handBack:
                    description: "After the promotion, returns the canary's weight to the Service in steps. Default: at once."
                    properties:
                      decrement:
                        description: By how many percentage points the weight falls each time.
                        format: int64
                        minimum: 0.0
                        type: integer
                      interval:
                        description: The time between two falls.
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                    required:
                    - decrement
                    - interval
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  routes:
                    description: >-
                      The routes whose weights Rollgate moves. With none, traffic splits by pod
                      count, or the Service switches if a step has pods and weight 0.
                    items:
                      properties:
                        assumeFeatures:
                          description: >-
                            Features that the router has although its GatewayClass or IngressClass does not
                            show them, by the names in Rollgate's message.
                          items:
                            type: string
                          type: array
                        kind:
                          description: >-
                            HTTPRoute, GRPCRoute, Ingress, TraefikService, VirtualService, or a kind that
                            the installer has declared.
                          type: string
                        name:
                          description: "One route, by its name without a namespace. Default: all that point at the Service."
                          type: string
                        optional:
                          description: "If true, a workload that has no such route is split by pod count. Default: its rollout waits for the route."
                          type: boolean
                        settle:
                          description: "The least time that a change of the route is given to take effect, for a load balancer that reports it sooner. Default: until its status shows the change, or 3s if it never does."
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                        splitBy:
                          description: "For a VirtualService: Host (the default) sends the canary's share to its own Service, and Subset to a subset that Rollgate adds to your DestinationRule."
                          enum:
                          - Host
                          - Subset
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  service:
                    description: "The Service in front of the workload. Default: the Service with the workload's name, or else the only one that selects its pods."
                    type: string
                  sticky:
                    description: >-
                      Keeps each client on the side that it first met, by a cookie. The weight then
                      splits new clients. Write {} for the defaults.
                    properties:
                      cookie:
                        description: "The cookie's name. Workloads behind one host need different ones. Default: rollgate-SERVICE."
                        type: string
                      maxAge:
                        description: "How long a client keeps it. Default: until the browser closes."
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              vars:
                additionalProperties:
                  type: string
                description: >-
                  Values for {{ vars.NAME }} in checks and in templated hooks. A workload's
                  annotation rollgate.dev/var.NAME overrides one.
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether Rollgate can run this plan.
            properties:
              conditions:
                description: >-
                  One condition, Valid. Its message sums the plan up, after any warnings, or says
                  what to correct.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the plan that the conditions describe.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - conditions
            - observedGeneration
            type: object
        title: ClusterRolloutPlan
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rolloutrevisions.rollgate.dev
spec:
  group: rollgate.dev
  names:
    categories:
    - rollgate
    kind: RolloutRevision
    plural: rolloutrevisions
    shortNames:
    - rrev
    singular: rolloutrevision
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload.name
      name: Workload
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.step
      name: Step
      type: integer
    - jsonPath: .status.weight
      name: Weight
      type: integer
    - jsonPath: .status.waitingFor
      name: Waiting-For
      type: string
    - jsonPath: .spec.requestedBy
      name: Requested-By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .spec.template.spec.containers[*].image
      name: Images
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          One attempt to roll out a pod template. Rollgate creates it when it holds a
          change.
        properties:
          spec:
            description: >-
              What is being rolled out, and what people decided about it. Only decisions can
              be added.
            properties:
              alsoChangedBy:
                description: >-
                  Others who changed the template since it was last stable. They too count as its
                  authors at a gate.
                items:
                  type: string
                type: array
              decisions:
                default: []
                description: >-
                  Approvals and other decisions, oldest first. Append one to decide; Rollgate
                  checks and signs it.
                items:
                  properties:
                    action:
                      description: What was decided.
                      enum:
                      - confirm-rollout
                      - confirm-step
                      - confirm-promotion
                      - rollback
                      - pause
                      - resume
                      - retry
                      - bypass
                      type: string
                    at:
                      description: When. Rollgate sets it, never the caller.
                      format: date-time
                      type: string
                    by:
                      default: ""
                      description: Who decided. Rollgate sets it, never the caller.
                      type: string
                    groups:
                      description: Those of the gate's groups that the approver belonged to. Rollgate sets it.
                      items:
                        type: string
                      type: array
                    reason:
                      description: Why, in at most 1000 characters.
                      type: string
                    step:
                      description: The step that a confirm-step approves.
                      format: int64
                      minimum: 0.0
                      type: integer
                  required:
                  - action
                  type: object
                type: array
              fastTrack:
                description: "Why this attempt skips the steps: it is a Restart, or a Return to a recent stable template."
                enum:
                - Restart
                - Return
                type: string
              hash:
                description: The hash of the pod template.
                type: string
              lineage:
                description: >-
                  The hashes of the templates that were stable up to this attempt, oldest first,
                  without those that were undone or rolled back. Only one of these can be a Return.
                items:
                  type: string
                type: array
              number:
                description: Counts the workload's attempts. Numbers only rise.
                format: int64
                minimum: 0.0
                type: integer
              release:
                description: The workload's annotation rollgate.dev/release when this attempt began.
                type: string
              replacedReleases:
                description: >-
                  The hashes of the last releases that a newer template replaced before this
                  attempt began.
                items:
                  type: string
                type: array
              requestedAt:
                description: When it was applied.
                format: date-time
                type: string
              requestedBy:
                description: The user who applied the change.
                type: string
              retry:
                description: The decision on the failed revision before it that asked for this attempt.
                properties:
                  action:
                    description: What was decided.
                    enum:
                    - confirm-rollout
                    - confirm-step
                    - confirm-promotion
                    - rollback
                    - pause
                    - resume
                    - retry
                    - bypass
                    type: string
                  at:
                    description: When. Rollgate sets it, never the caller.
                    format: date-time
                    type: string
                  by:
                    default: ""
                    description: Who decided. Rollgate sets it, never the caller.
                    type: string
                  groups:
                    description: Those of the gate's groups that the approver belonged to. Rollgate sets it.
                    items:
                      type: string
                    type: array
                  reason:
                    description: Why, in at most 1000 characters.
                    type: string
                  step:
                    description: The step that a confirm-step approves.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - action
                type: object
              stableTemplate:
                description: >-
                  The template that was stable when this attempt began. It is left out if the two
                  are too large for one object.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: The pod template, exactly as it was stored.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              workload:
                description: The workload, in the same namespace.
                properties:
                  kind:
                    description: Deployment, DaemonSet or StatefulSet.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                  uid:
                    description: Tells the workload from a later one of the same name.
                    type: string
                required:
                - kind
                - name
                - uid
                type: object
            required:
            - hash
            - number
            - requestedBy
            - template
            - workload
            type: object
          status:
            description: Where the attempt stands, and why.
            properties:
              bake:
                description: The bake, once it has begun.
                properties:
                  trafficLeftAt:
                    description: >-
                      When the routers had stopped sending requests to the canary's Service. The
                      drain counts from here.
                    format: date-time
                    type: string
                  until:
                    description: When it will be over, if its checks pass then. A pause moves this.
                    format: date-time
                    type: string
                required:
                - until
                type: object
              baseline:
                description: The new pods of the stable template that a step compares with.
                properties:
                  availableReplicas:
                    description: How many have been ready for minReadySeconds.
                    format: int64
                    minimum: 0.0
                    type: integer
                  podHash:
                    description: >-
                      The pods' label pod-template-hash, or for a DaemonSet or a StatefulSet
                      controller-revision-hash.
                    type: string
                  replicas:
                    description: How many pods are wanted.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - availableReplicas
                - replicas
                type: object
              bypass:
                description: The bypass that let this revision skip its remaining gates and steps.
                properties:
                  at:
                    description: When.
                    format: date-time
                    type: string
                  by:
                    description: Who used the verb bypass.
                    type: string
                  reason:
                    description: Why, or how.
                    type: string
                required:
                - at
                - by
                - reason
                type: object
              canary:
                description: The pods of this revision's template.
                properties:
                  availableReplicas:
                    description: How many have been ready for minReadySeconds.
                    format: int64
                    minimum: 0.0
                    type: integer
                  podHash:
                    description: >-
                      The pods' label pod-template-hash, or for a DaemonSet or a StatefulSet
                      controller-revision-hash.
                    type: string
                  replicas:
                    description: How many pods are wanted.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - availableReplicas
                - replicas
                type: object
              checks:
                description: The last measurement of each check.
                items:
                  description: Where one check stands.
                  properties:
                    beforePromotion:
                      description: >-
                        For a comparison in a plan with a bake, all of stable's requests before the
                        promotion.
                      properties:
                        bad:
                          description: The failed or slow ones among them.
                          format: int64
                          minimum: 0.0
                          type: integer
                        total:
                          description: Requests.
                          format: int64
                          minimum: 0.0
                          type: integer
                      required:
                      - bad
                      - total
                      type: object
                    evidence:
                      description: What a comparison has seen in that step.
                      properties:
                        alike:
                          description: The log-likelihood of an equal rate, against the tolerance.
                          format: double
                          type: number
                        canary:
                          description: The canary's requests.
                          properties:
                            bad:
                              description: The failed or slow ones among them.
                              format: int64
                              minimum: 0.0
                              type: integer
                            total:
                              description: Requests.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - bad
                          - total
                          type: object
                        stable:
                          description: Stable's requests over the same time.
                          properties:
                            bad:
                              description: The failed or slow ones among them.
                              format: int64
                              minimum: 0.0
                              type: integer
                            total:
                              description: Requests.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - bad
                          - total
                          type: object
                        worse:
                          description: The log-likelihood of 1.5, 2, 4 and 8 times stable's rate, against an equal one.
                          items:
                            format: double
                            type: number
                          maxItems: 4
                          minItems: 4
                          type: array
                      required:
                      - alike
                      - canary
                      - stable
                      - worse
                      type: object
                    failures:
                      description: Failed measurements in the whole revision.
                      format: int64
                      minimum: 0.0
                      type: integer
                    hash:
                      description: The hash of the check's definition. Passes of another definition do not count.
                      type: string
                    knownErrors:
                      description: >-
                        For logs, the errors of the stable pods. They stand in for those pods once
                        these are gone.
                      properties:
                        hasStart:
                          description: Whether any of the logs reaches back to its container's start.
                          type: boolean
                        patterns:
                          description: At most 200.
                          items:
                            properties:
                              peak:
                                description: The most lines that one container has logged in one window.
                                format: int64
                                minimum: 0.0
                                type: integer
                              words:
                                description: A short hash of each word of the pattern, and 0000 for a masked one.
                                type: string
                            required:
                            - peak
                            - words
                            type: object
                          type: array
                        seconds:
                          description: How many seconds the logs cover, all containers added up.
                          format: int64
                          minimum: 0.0
                          type: integer
                        window:
                          description: The length of time in which peaks are counted.
                          pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                          type: string
                      required:
                      - hasStart
                      - patterns
                      - seconds
                      - window
                      type: object
                    max:
                      description: The greatest value that passes.
                      format: double
                      type: number
                    maxP99:
                      description: A probe's maxP99, in milliseconds.
                      format: double
                      type: number
                    measuredAt:
                      description: When the last measurement ended.
                      format: date-time
                      type: string
                    message:
                      description: What was measured, in a sentence.
                      type: string
                    min:
                      description: The least value that passes.
                      format: double
                      type: number
                    name:
                      description: The check's name.
                      type: string
                    passes:
                      description: Passed measurements in a row, in that step, up to the number needed.
                      format: int64
                      minimum: 0.0
                      type: integer
                    result:
                      description: Passed, Failed, NoData, Error, or for a comparison or logs Inconclusive.
                      enum:
                      - Passed
                      - Failed
                      - NoData
                      - Error
                      - Inconclusive
                      type: string
                    samples:
                      description: >-
                        The last 30 values, oldest first. A probe's is its percentage of successes, a
                        comparison's the canary's percentage of bad requests, and that of logs the lines
                        of new errors.
                      items:
                        properties:
                          at:
                            description: When it was measured.
                            format: date-time
                            type: string
                          failed:
                            description: Whether the measurement failed.
                            type: boolean
                          p99:
                            description: For a probe with a maxP99, the 99th percentile of latency in milliseconds.
                            format: double
                            type: number
                          value:
                            description: What was measured.
                            format: double
                            type: number
                        required:
                        - at
                        - value
                        type: object
                      type: array
                    step:
                      description: >-
                        The step of the last measurement. 0 is the trial before the canary starts, and
                        the bake has a number above the last step's.
                      format: int64
                      minimum: 0.0
                      type: integer
                  required:
                  - failures
                  - hash
                  - measuredAt
                  - message
                  - name
                  - passes
                  - result
                  - step
                  type: object
                type: array
              clock:
                description: The timers. A resume moves them forward by the length of the pause.
                properties:
                  baselineDrainedAt:
                    description: The same for a baseline that is no longer wanted.
                    format: date-time
                    type: string
                  drainedAt:
                    description: When the canary's last requests will have drained.
                    format: date-time
                    type: string
                  handBackAt:
                    description: When the weight began to return to the Service in steps.
                    format: date-time
                    type: string
                  pausedAt:
                    description: When the current pause began.
                    format: date-time
                    type: string
                  progress:
                    description: The last progress, while the revision waits for the cluster.
                    properties:
                      at:
                        description: When the best count was first seen.
                        format: date-time
                        type: string
                      best:
                        description: The best count of pods so far. Only a higher one is progress.
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - at
                    - best
                    type: object
                  recoveredAt:
                    description: When it last had all of them again, until it has stayed so for a while.
                    format: date-time
                    type: string
                  round:
                    description: >-
                      How often a step has begun, or begun again. A measurement counts only in the
                      round in which it began.
                    format: int64
                    minimum: 0.0
                    type: integer
                  shortSince:
                    description: >-
                      Since when the canary of a reached step has been short of pods. The step's time
                      stands still meanwhile.
                    format: date-time
                    type: string
                  stepReachedAt:
                    description: >-
                      When the current step first had its pods and its weight. With no canary, when
                      the new pods had replaced the old. In a bake, when that began.
                    format: date-time
                    type: string
                  updatedAt:
                    description: When this status was written.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: Ready, Progressing, Paused and Stalled.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              decisionsAtEnd:
                description: >-
                  How many decisions there were when the attempt ended. A later retry or bypass
                  starts a new one.
                format: int64
                minimum: 0.0
                type: integer
              delay:
                description: What the revision waits for besides approvals, hooks and checks.
                properties:
                  reason:
                    description: >-
                      Freeze, Window, Blocker, After, Queue for the limit on running rollouts, or
                      Release for the other workloads of its release.
                    enum:
                    - Freeze
                    - Window
                    - Queue
                    - Release
                    - Blocker
                    - After
                    type: string
                  until:
                    description: When it will go on, if that is known.
                    format: date-time
                    type: string
                required:
                - reason
                type: object
              fellBackTo:
                description: >-
                  The hash of the template that Rollgate fell back to during this attempt,
                  because the stable one had stalled.
                type: string
              gate:
                description: The gate that the revision has reached.
                properties:
                  action:
                    description: The decision that passes it.
                    enum:
                    - confirm-rollout
                    - confirm-step
                    - confirm-promotion
                    - rollback
                    - pause
                    - resume
                    - retry
                    - bypass
                    type: string
                  firstDecision:
                    description: >-
                      The index in spec.decisions from which approvals count, so that none reaches a
                      later gate.
                    format: int64
                    minimum: 0.0
                    type: integer
                  since:
                    description: When it was reached.
                    format: date-time
                    type: string
                required:
                - action
                - firstDecision
                - since
                type: object
              hooks:
                description: The last answer of each hook.
                items:
                  description: A hook's last answer.
                  properties:
                    agreed:
                      description: Whether it answered yes.
                      type: boolean
                    answeredAt:
                      description: When it answered.
                      format: date-time
                      type: string
                    callback:
                      description: The last attempt of an async hook.
                      properties:
                        definition:
                          description: The hash of the hook's definition. An edit starts another attempt.
                          type: string
                        expiresAt:
                          description: When the attempt fails for want of a verdict.
                          format: date-time
                          type: string
                        stage:
                          description: Issued, Delivered to the hook, Passed or Failed by its verdict, and then Closed.
                          enum:
                          - Issued
                          - Delivered
                          - Passed
                          - Failed
                          - Closed
                          type: string
                        tokenHash:
                          description: The SHA-256 of the token.
                          type: string
                      required:
                      - definition
                      - expiresAt
                      - stage
                      - tokenHash
                      type: object
                    failures:
                      description: How often a pre-rollout or rollout hook has failed in this revision.
                      format: int64
                      minimum: 0.0
                      type: integer
                    hash:
                      description: The hash of the hook's definition and of the step that the answer is for.
                      type: string
                    message:
                      description: The answer, in a few words.
                      type: string
                    name:
                      description: The hook's name.
                      type: string
                    url:
                      description: Where to read the report of an async hook's verdict, if it gave a link.
                      type: string
                  required:
                  - agreed
                  - answeredAt
                  - failures
                  - hash
                  - message
                  - name
                  type: object
                type: array
              message:
                description: What is happening, in a sentence.
                type: string
              nodes:
                description: A DaemonSet's canary nodes.
                properties:
                  basis:
                    description: The hash of the step that they were last chosen for.
                    type: string
                  names:
                    description: Their names, sorted.
                    items:
                      type: string
                    type: array
                required:
                - basis
                - names
                type: object
              observedGeneration:
                description: The generation that this status answers. Each decision raises the generation.
                format: int64
                minimum: 0.0
                type: integer
              outcome:
                description: How the attempt will end, once that is decided.
                properties:
                  at:
                    default: "1970-01-01T00:00:00Z"
                    description: When it was decided.
                    format: date-time
                    type: string
                  becomesStable:
                    description: Whether this revision's template is the stable one from now on.
                    type: boolean
                  message:
                    description: The cause, in a sentence.
                    type: string
                  phase:
                    description: The final phase.
                    enum:
                    - Pending
                    - Progressing
                    - Promoting
                    - RollingBack
                    - Succeeded
                    - Failed
                    - Superseded
                    - Cancelled
                    type: string
                  reason:
                    description: The cause, in one word.
                    type: string
                required:
                - message
                - phase
                - reason
                type: object
              phase:
                description: >-
                  Pending, Progressing, Promoting or RollingBack; then, once clean-up is
                  complete, Succeeded, Failed, Superseded or Cancelled.
                enum:
                - Pending
                - Progressing
                - Promoting
                - RollingBack
                - Succeeded
                - Failed
                - Superseded
                - Cancelled
                type: string
              plan:
                description: >-
                  The plan that the revision runs under. It outlives the plan object, and keeps
                  every gate that it once required.
                properties:
                  hash:
                    description: The hash of the plan's spec when it was last read.
                    type: string
                  kind:
                    description: RolloutPlan or ClusterRolloutPlan.
                    type: string
                  name:
                    description: The plan's name.
                    type: string
                  spec:
                    description: The plan as this revision follows it.
                    properties:
                      alerts:
                        description: >-
                          Where to send a message when a change is held, waits for an approval, is
                          promoted or fails. At most 5.
                        items:
                          properties:
                            name:
                              description: Names the alert in the status.
                              type: string
                            secretRef:
                              description: Credentials. Without url, its key address holds the URL.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                            severity:
                              description: "The least severity that is sent: Info (the default: also held and promoted), Warning (also waiting) or Error (only failed)."
                              enum:
                              - Info
                              - Warning
                              - Error
                              type: string
                            type:
                              description: "The format: Slack, Teams, Discord, GoogleChat or Webhook."
                              enum:
                              - Slack
                              - Teams
                              - Discord
                              - GoogleChat
                              - Webhook
                              type: string
                            url:
                              description: >-
                                Where to POST. Anyone who can read plans sees it, so keep a chat's URL in the
                                Secret.
                              type: string
                          required:
                          - name
                          - type
                          type: object
                        type: array
                      analysis:
                        description: Checks that judge the canary during its steps.
                        properties:
                          checks:
                            description: >-
                              At most 20. They run from the moment a step is reached until it is left, also
                              at gates and in pauses.
                            items:
                              properties:
                                compare:
                                  description: >-
                                    Judges a probe or Prometheus counters against stable's over the same time, in
                                    place of fixed limits. Write {} for the defaults.
                                  properties:
                                    negligible:
                                      description: >-
                                        It also passes once less than this percentage of its requests is shown to be
                                        bad. Default 1.
                                      format: double
                                      type: number
                                    slowerThan:
                                      description: >-
                                        Count requests that take longer than this as bad. For a probe, errors stay bad
                                        too.
                                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                      type: string
                                    tolerance:
                                      description: >-
                                        The canary passes once it is shown to have less than this multiple of stable's
                                        rate of bad requests. Default 2.
                                      format: double
                                      type: number
                                  type: object
                                count:
                                  description: How many measurements in a row must pass in each step. Default 1.
                                  format: int64
                                  minimum: 0.0
                                  type: integer
                                initialDelay:
                                  description: How much of the start of each step is not measured. Default 0.
                                  pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                  type: string
                                interval:
                                  description: Overrides analysis.interval.
                                  pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                  type: string
                                job:
                                  description: A Kubernetes Job that must succeed.
                                  properties:
                                    cronJob:
                                      description: >-
                                        A suspended CronJob with the label rollgate.dev/runnable=true, in the
                                        workload's namespace. Each measurement runs its Job once. It may be a template.
                                      type: string
                                  required:
                                  - cronJob
                                  type: object
                                logs:
                                  description: >-
                                    Fails on an error in the canary's logs that stable does not log, or logs far
                                    more rarely. Write {} for the defaults. It needs the chart's logs.namespaces.
                                  properties:
                                    container:
                                      description: "Read only this container. Default: the first 4, sidecars included."
                                      type: string
                                    ignore:
                                      description: >-
                                        Regular expressions. An error does not count if one matches a part of its line,
                                        or of its pattern. At most 20.
                                      items:
                                        type: string
                                      type: array
                                    minLines:
                                      description: "An error that stable lacks fails once it has this many lines. Default: once it has come too often to be chance, given how much of stable's log was read."
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                  type: object
                                max:
                                  description: "The greatest value that passes: a number, or a template that gives one."
                                  x-kubernetes-preserve-unknown-fields: true
                                min:
                                  description: "The least value of a prometheus or web check that passes: a number, or a template that gives one."
                                  x-kubernetes-preserve-unknown-fields: true
                                mode:
                                  description: >-
                                    Decide (the default), or Report, which shows the results and neither halts nor
                                    rolls back.
                                  enum:
                                  - Decide
                                  - Report
                                  type: string
                                name:
                                  description: Names the check in steps and in the status.
                                  type: string
                                onNoData:
                                  description: "What an empty or NaN result means: Wait (the default; fails at progressDeadline), Fail or Pass. An error never passes. Pass also lets an inconclusive comparison through."
                                  enum:
                                  - Wait
                                  - Fail
                                  - Pass
                                  type: string
                                optional:
                                  description: >-
                                    If true, the check is skipped for a workload that it cannot apply to, such as a
                                    probe of pods with no port. Missing data never skips it.
                                  type: boolean
                                probe:
                                  description: >-
                                    Rollgate sends requests to the canary's pods, and judges their success and
                                    latency.
                                  properties:
                                    body:
                                      description: The request's body. Values in it are escaped for a JSON string.
                                      type: string
                                    expectStatus:
                                      description: "The statuses that count as success. Default: 200 to 399."
                                      items:
                                        format: int64
                                        minimum: 0.0
                                        type: integer
                                      type: array
                                    expectText:
                                      description: Text that a successful response must contain.
                                      type: string
                                    gateway:
                                      description: >-
                                        The URL of the route's gateway, such as http://traefik.traefik. Requests then
                                        go through the route, to both sides. That is load for other checks, so it needs
                                        mode Report. The header host defaults to the route's first host name.
                                      type: string
                                    headers:
                                      additionalProperties:
                                        type: string
                                      description: Request headers. Their values may be templates.
                                      type: object
                                    maxP99:
                                      description: >-
                                        The most that the 99th percentile of latency may be, such as 500ms. It may be a
                                        template.
                                      type: string
                                    method:
                                      description: Default GET.
                                      type: string
                                    minSuccessRate:
                                      description: "The percentage of requests that must succeed: a number, or a template that gives one. Default 99."
                                      x-kubernetes-preserve-unknown-fields: true
                                    path:
                                      description: The path and query. It may be a template. Default /.
                                      type: string
                                    port:
                                      description: "The pods' port. Default: the first that the Service targets, or with no Service the first that the pods declare."
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                    protocol:
                                      description: >-
                                        HTTP1 (the default), HTTP2 without TLS, or GRPC, which calls the standard
                                        health service.
                                      enum:
                                      - HTTP1
                                      - HTTP2
                                      - GRPC
                                      type: string
                                    rate:
                                      description: Requests a second, over all canary pods, up to 200. Default 10.
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                    timeout:
                                      description: A request that takes longer has failed. At most 10s. Default 2s.
                                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                      type: string
                                  type: object
                                prometheus:
                                  description: A PromQL query that gives one number.
                                  properties:
                                    address:
                                      description: The server's URL, such as http://prometheus.monitoring:9090.
                                      type: string
                                    builtin:
                                      description: "In place of a query: request-success-rate, in percent, or request-duration, the 99th percentile in milliseconds."
                                      enum:
                                      - request-success-rate
                                      - request-duration
                                      type: string
                                    counters:
                                      description: "In place of a query, for compare: the counters of requests."
                                      properties:
                                        bad:
                                          description: A selector for the bad ones among them.
                                          type: string
                                        good:
                                          description: In place of bad, a selector for the good ones, such as a histogram's bucket.
                                          type: string
                                        total:
                                          description: >-
                                            A series selector for all requests of one side, which it names by {{ side.hash
                                            }} or {{ side.service }}.
                                          type: string
                                      required:
                                      - total
                                      type: object
                                    from:
                                      description: "Whose metrics the builtin reads: Istio, Traefik, IngressNginx or Pod."
                                      enum:
                                      - Istio
                                      - Traefik
                                      - IngressNginx
                                      - Pod
                                      type: string
                                    ignoreWarnings:
                                      description: >-
                                        If true, a result counts though it comes with warnings. By default that is an
                                        error, because the data may be partial.
                                      type: boolean
                                    query:
                                      description: >-
                                        The query, as a template. Select the canary by {{ canary.hash }} or {{
                                        canary.service }}.
                                      type: string
                                    secretRef:
                                      description: Credentials for the server.
                                      properties:
                                        name:
                                          description: >-
                                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                            start with oauth2_ or aws_, or google_service_account.
                                          type: string
                                      required:
                                      - name
                                      type: object
                                  required:
                                  - address
                                  type: object
                                web:
                                  description: A JSON endpoint that gives one number.
                                  properties:
                                    account:
                                      description: For NewRelic, the account's id.
                                      format: int64
                                      minimum: 0.0
                                      type: integer
                                    body:
                                      description: A JSON body, as a template. With one the request is a POST, and otherwise a GET.
                                      type: string
                                    headers:
                                      additionalProperties:
                                        type: string
                                      description: Request headers. Their values may be templates.
                                      type: object
                                    jsonPath:
                                      description: >-
                                        An RFC 9535 JSONPath that selects one number, or a string that holds one, such
                                        as $.errors.rate.
                                      type: string
                                    preset:
                                      description: "In place of jsonPath and body, a service whose API is known: Datadog, NewRelic, Dynatrace, Graphite or CloudWatch."
                                      enum:
                                      - Datadog
                                      - NewRelic
                                      - Dynatrace
                                      - Graphite
                                      - CloudWatch
                                      type: string
                                    query:
                                      description: >-
                                        The preset's query, as a template, with no time range. It is asked about the
                                        last interval.
                                      type: string
                                    secretRef:
                                      description: Credentials for the endpoint.
                                      properties:
                                        name:
                                          description: >-
                                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                            start with oauth2_ or aws_, or google_service_account.
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    url:
                                      description: >-
                                        The URL, as a template. With a preset it is the service's address, such as
                                        https://api.datadoghq.com.
                                      type: string
                                  required:
                                  - url
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          failureThreshold:
                            description: >-
                              This many failed measurements of one check, or calls of one pre-rollout or
                              rollout hook, roll back. One already halts the step. Default 2.
                            format: int64
                            minimum: 0.0
                            type: integer
                          interval:
                            description: >-
                              How much time one measurement covers, and how long a hook is left before it is
                              asked again. Default 30s.
                            pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                            type: string
                        type: object
                      bake:
                        description: >-
                          Keeps the checks running after the promotion. A failure or a rollback meanwhile
                          brings the earlier version back.
                        properties:
                          checks:
                            description: "The names of the checks that go on meanwhile. Default: all."
                            items:
                              type: string
                            type: array
                          duration:
                            description: >-
                              How long, from the moment at which the new pods have replaced the old ones and
                              have their requests.
                            pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                            type: string
                        required:
                        - duration
                        type: object
                      blockers:
                        description: Alerts and queries that have the effect of a freeze while they fire. At most 10.
                        items:
                          properties:
                            alertmanager:
                              description: It blocks while a matching alert fires and is not silenced.
                              properties:
                                address:
                                  description: Alertmanager's URL, such as http://alertmanager.monitoring:9093.
                                  type: string
                                matchers:
                                  description: >-
                                    An alert must match all of these, as in severity="page". They may be templates
                                    with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                                  items:
                                    type: string
                                  type: array
                                secretRef:
                                  description: Credentials for the server.
                                  properties:
                                    name:
                                      description: >-
                                        A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                        cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                        header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                        start with oauth2_ or aws_, or google_service_account.
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - address
                              - matchers
                              type: object
                            name:
                              description: Names the blocker in the status.
                              type: string
                            onError:
                              description: "What it means if the source cannot be reached, or answers with an error: Block (the default) or Pass."
                              enum:
                              - Block
                              - Pass
                              type: string
                            prometheus:
                              description: It blocks while a query returns any series.
                              properties:
                                address:
                                  description: Prometheus' URL, such as http://prometheus.monitoring:9090.
                                  type: string
                                query:
                                  description: >-
                                    A query that is empty while all is well, such as slo:burn_rate > 2. It may be a
                                    template with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
                                  type: string
                                secretRef:
                                  description: Credentials for the server.
                                  properties:
                                    name:
                                      description: >-
                                        A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                        cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                        header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                        start with oauth2_ or aws_, or google_service_account.
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - address
                              - query
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      canaryLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          Labels for the canary's pods. They are taken off at the promotion, without a
                          restart.
                        type: object
                      capacity:
                        description: >-
                          Surge (the default) keeps stable at full size. Replace shrinks it as the canary
                          grows, within the Deployment's maxSurge and maxUnavailable.
                        enum:
                        - Surge
                        - Replace
                        type: string
                      fastTrack:
                        description: Which changes skip the steps. A restart always does.
                        properties:
                          previous:
                            description: >-
                              A return to one of this many earlier stable templates skips the steps, unless
                              that template was undone or rolled back. 0 turns that off. Default 1.
                            format: int64
                            minimum: 0.0
                            type: integer
                          skipGates:
                            description: >-
                              Whether a restart or such a return also skips confirmRollout and
                              confirmPromotion. Default false.
                            type: boolean
                        type: object
                      freezes:
                        description: >-
                          Times in which no revision starts, leaves a step or begins its promotion.
                          Rollbacks go on. At most 20.
                        items:
                          properties:
                            from:
                              description: "When it begins, as in 2030-12-23T18:00:00+01:00. Default: now."
                              format: date-time
                              type: string
                            reason:
                              description: Why. Whoever waits is shown this.
                              type: string
                            until:
                              description: "When it ends. Default: when it is removed from the plan."
                              format: date-time
                              type: string
                          required:
                          - reason
                          type: object
                        type: array
                      gateConfig:
                        description: >-
                          Also hold edits of the ConfigMaps that the workload uses, and of Secrets with
                          the label rollgate.dev/gated=true. Turning it on or off is itself a revision. It
                          needs the chart's configMaps.namespaces.
                        type: boolean
                      gates:
                        description: Approvals that a revision needs. An absent gate is open.
                        properties:
                          confirmPromotion:
                            description: >-
                              Must be passed after the last step, before the stable pods are replaced. Write
                              {} for one approval.
                            properties:
                              after:
                                description: >-
                                  The gate is passed only once the same change has succeeded in each of these
                                  places. At most 10.
                                items:
                                  properties:
                                    by:
                                      description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                                      enum:
                                      - Images
                                      - Release
                                      type: string
                                    namespace:
                                      description: >-
                                        The namespace of the workload that goes first, which has the same kind and
                                        name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                        list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                        workload's own.
                                      type: string
                                    secretRef:
                                      description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                                      properties:
                                        name:
                                          description: >-
                                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                            start with oauth2_ or aws_, or google_service_account.
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    soak:
                                      description: For how long after its success it must not have been rolled back. Default 0.
                                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                      type: string
                                    url:
                                      description: For another cluster, the URL of its Rollgate's HTTP API.
                                      type: string
                                  type: object
                                type: array
                              allowSelfApproval:
                                description: >-
                                  Whether those who changed the template since it was last stable may approve it.
                                  Default true.
                                type: boolean
                              approvals:
                                description: >-
                                  How many different people must approve, from 1 to 10, or 0 for a gate that has
                                  only windows or after. Default 1.
                                format: int64
                                minimum: 0.0
                                type: integer
                              groups:
                                description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                                items:
                                  type: string
                                type: array
                              timeout:
                                description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                              windows:
                                description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                                items:
                                  properties:
                                    days:
                                      description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                                      items:
                                        enum:
                                        - Mon
                                        - Tue
                                        - Wed
                                        - Thu
                                        - Fri
                                        - Sat
                                        - Sun
                                        type: string
                                      type: array
                                    from:
                                      description: "When it opens, as in \"09:00\". Default: at midnight."
                                      type: string
                                    timeZone:
                                      description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                                      type: string
                                    until:
                                      description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                                      type: string
                                  type: object
                                type: array
                            type: object
                          confirmRollout:
                            description: Must be passed before any new pod starts. Write {} for one approval.
                            properties:
                              after:
                                description: >-
                                  The gate is passed only once the same change has succeeded in each of these
                                  places. At most 10.
                                items:
                                  properties:
                                    by:
                                      description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                                      enum:
                                      - Images
                                      - Release
                                      type: string
                                    namespace:
                                      description: >-
                                        The namespace of the workload that goes first, which has the same kind and
                                        name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                        list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                        workload's own.
                                      type: string
                                    secretRef:
                                      description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                                      properties:
                                        name:
                                          description: >-
                                            A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                            cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                            header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                            start with oauth2_ or aws_, or google_service_account.
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    soak:
                                      description: For how long after its success it must not have been rolled back. Default 0.
                                      pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                      type: string
                                    url:
                                      description: For another cluster, the URL of its Rollgate's HTTP API.
                                      type: string
                                  type: object
                                type: array
                              allowSelfApproval:
                                description: >-
                                  Whether those who changed the template since it was last stable may approve it.
                                  Default true.
                                type: boolean
                              approvals:
                                description: >-
                                  How many different people must approve, from 1 to 10, or 0 for a gate that has
                                  only windows or after. Default 1.
                                format: int64
                                minimum: 0.0
                                type: integer
                              groups:
                                description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                                items:
                                  type: string
                                type: array
                              timeout:
                                description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                              windows:
                                description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                                items:
                                  properties:
                                    days:
                                      description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                                      items:
                                        enum:
                                        - Mon
                                        - Tue
                                        - Wed
                                        - Thu
                                        - Fri
                                        - Sat
                                        - Sun
                                        type: string
                                      type: array
                                    from:
                                      description: "When it opens, as in \"09:00\". Default: at midnight."
                                      type: string
                                    timeZone:
                                      description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                                      type: string
                                    until:
                                      description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                                      type: string
                                  type: object
                                type: array
                            type: object
                        type: object
                      historyLimit:
                        description: >-
                          How many finished revisions to keep for each workload, up to 100. The newest is
                          always kept. Default 10.
                        format: int64
                        minimum: 0.0
                        type: integer
                      hooks:
                        description: Calls to your own services, with Flagger's hook types and payload. At most 20.
                        items:
                          properties:
                            async:
                              description: "For a pre-rollout or rollout hook: its yes only means that it has begun, and it POSTs its verdict to the payload's callbackUrl."
                              type: boolean
                            metadata:
                              additionalProperties:
                                type: string
                              description: Sent in the payload, unchanged unless templated is set.
                              type: object
                            name:
                              description: Names the hook in the status and in its payload.
                              type: string
                            retries:
                              description: >-
                                Further attempts, up to 5, after no answer, a 429, or a 5xx other than 501.
                                Default 0.
                              format: int64
                              minimum: 0.0
                              type: integer
                            secretRef:
                              description: >-
                                Credentials for the receiver. With the key signing-key, the payload is also
                                signed.
                              properties:
                                name:
                                  description: >-
                                    A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                    cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                    header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                    start with oauth2_ or aws_, or google_service_account.
                                  type: string
                              required:
                              - name
                              type: object
                            templated:
                              description: >-
                                Fill in the templates in the values of metadata, such as {{ canary.url }} and
                                {{ vars.NAME }}.
                              type: boolean
                            timeout:
                              description: >-
                                For each attempt, up to 10m, by default 10s. With async it is for the verdict,
                                up to 24h, by default 10m.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            type:
                              description: "When it is called: confirm-rollout, pre-rollout, rollout (the default), confirm-traffic-increase, confirm-promotion, post-rollout, rollback or event."
                              enum:
                              - confirm-rollout
                              - pre-rollout
                              - rollout
                              - confirm-traffic-increase
                              - confirm-promotion
                              - post-rollout
                              - rollback
                              - event
                              type: string
                            url:
                              description: Gets a POST with JSON. Status 200, 201 or 202 means yes.
                              type: string
                          required:
                          - name
                          - url
                          type: object
                        type: array
                      onDeadline:
                        description: "What a missed progressDeadline does: Rollback (the default), or Report, which only sets the condition Stalled."
                        enum:
                        - Rollback
                        - Report
                        type: string
                      onFailure:
                        description: "What a failure does to a StatefulSet's new pods: Rollback (the default), or Stop, which leaves them until a person decides. Use Stop if a release migrates data."
                        enum:
                        - Rollback
                        - Stop
                        type: string
                      progressDeadline:
                        description: >-
                          How long a revision may go without progress. Time at a gate or in a pause does
                          not count. Default 10m.
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      readyThreshold:
                        description: >-
                          For a DaemonSet, the percentage of nodes that must have an available pod. The
                          others are excused after a minute. Default 100.
                        format: int64
                        minimum: 0.0
                        type: integer
                      startupGrace:
                        description: >-
                          How long a new pod may wait for its image, a Secret or a ConfigMap before the
                          revision fails. Default 3m.
                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                        type: string
                      steps:
                        description: >-
                          The stages of the canary, numbered from 1. With none, only the gates apply. At
                          most 50.
                        items:
                          properties:
                            baseline:
                              description: >-
                                Run as many new pods of the stable template as the canary has, with the same
                                weight. Checks with compare judge against them.
                              type: boolean
                            checks:
                              description: "The names of the checks that must pass in this step. Default: all of them."
                              items:
                                type: string
                              type: array
                            duration:
                              description: How long to stay once the pods are ready and the weight is set, such as 2m.
                              pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                              type: string
                            gate:
                              description: >-
                                Wait for confirm-step after the duration and the checks. Write {} for one
                                approval.
                              properties:
                                after:
                                  description: >-
                                    The gate is passed only once the same change has succeeded in each of these
                                    places. At most 10.
                                  items:
                                    properties:
                                      by:
                                        description: "What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release."
                                        enum:
                                        - Images
                                        - Release
                                        type: string
                                      namespace:
                                        description: >-
                                          The namespace of the workload that goes first, which has the same kind and
                                          name. It may be a template with {{ namespace }}. Without url, that Namespace must
                                          list this one in its annotation rollgate.dev/precedes. With url, the default is the
                                          workload's own.
                                        type: string
                                      secretRef:
                                        description: "For that URL: a token that may list revisions there, and the API's ca.crt."
                                        properties:
                                          name:
                                            description: >-
                                              A Secret with the label rollgate.dev/readable=true, beside the plan; for a
                                              cluster plan, in Rollgate's namespace. Its keys are token, or username and password;
                                              header.NAME; signing-key; ca.crt; tls.crt and tls.key; and to sign in, those that
                                              start with oauth2_ or aws_, or google_service_account.
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      soak:
                                        description: For how long after its success it must not have been rolled back. Default 0.
                                        pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                        type: string
                                      url:
                                        description: For another cluster, the URL of its Rollgate's HTTP API.
                                        type: string
                                    type: object
                                  type: array
                                allowSelfApproval:
                                  description: >-
                                    Whether those who changed the template since it was last stable may approve it.
                                    Default true.
                                  type: boolean
                                approvals:
                                  description: >-
                                    How many different people must approve, from 1 to 10, or 0 for a gate that has
                                    only windows or after. Default 1.
                                  format: int64
                                  minimum: 0.0
                                  type: integer
                                groups:
                                  description: "Approvers must belong to one of these groups, besides having the verb approve. Default: any group."
                                  items:
                                    type: string
                                  type: array
                                timeout:
                                  description: "Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit."
                                  pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                  type: string
                                windows:
                                  description: "The gate is passed only within one of these. Approvals are taken at any time. Default: always."
                                  items:
                                    properties:
                                      days:
                                        description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Default: every day."
                                        items:
                                          enum:
                                          - Mon
                                          - Tue
                                          - Wed
                                          - Thu
                                          - Fri
                                          - Sat
                                          - Sun
                                          type: string
                                        type: array
                                      from:
                                        description: "When it opens, as in \"09:00\". Default: at midnight."
                                        type: string
                                      timeZone:
                                        description: The zone whose wall clock counts, such as Europe/Berlin. Default UTC.
                                        type: string
                                      until:
                                        description: "When it closes, as in \"17:00\". A time that is not later than from is on the next day. Default: at midnight."
                                        type: string
                                    type: object
                                  type: array
                              type: object
                            increment:
                              description: >-
                                Reach the weight in rises of this many points. Each is a step of its own, with
                                this duration and these checks. The gate comes after the last.
                              format: int64
                              minimum: 0.0
                              type: integer
                            match:
                              description: >-
                                Requests that match one of these go to the canary, and the weight splits the
                                rest. At most 8.
                              items:
                                description: All that one entry names must hold.
                                properties:
                                  cookie:
                                    description: A cookie with an exact value.
                                    properties:
                                      name:
                                        description: Its name.
                                        type: string
                                      value:
                                        description: Its value.
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  headers:
                                    description: Request headers.
                                    items:
                                      properties:
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: >-
                                            Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                            since routers differ without.
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          type: string
                                        value:
                                          description: Its value.
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  method:
                                    description: The HTTP method, such as GET.
                                    type: string
                                  path:
                                    description: The path.
                                    properties:
                                      type:
                                        description: PathPrefix (the default), which compares whole segments, or Exact.
                                        enum:
                                        - PathPrefix
                                        - Exact
                                        type: string
                                      value:
                                        description: A path that starts with a slash.
                                        type: string
                                    required:
                                    - value
                                    type: object
                                  queryParams:
                                    description: Query parameters.
                                    items:
                                      properties:
                                        name:
                                          description: Its name.
                                          type: string
                                        type:
                                          description: >-
                                            Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                            since routers differ without.
                                          enum:
                                          - Exact
                                          - RegularExpression
                                          type: string
                                        value:
                                          description: Its value.
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                type: object
                              type: array
                            mirror:
                              description: Requests to copy to the canary, whose answers are dropped. Write [{}] for all.
                              items:
                                properties:
                                  match:
                                    description: "Copy only requests that match one of these. Default: all."
                                    items:
                                      description: All that one entry names must hold.
                                      properties:
                                        cookie:
                                          description: A cookie with an exact value.
                                          properties:
                                            name:
                                              description: Its name.
                                              type: string
                                            value:
                                              description: Its value.
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        headers:
                                          description: Request headers.
                                          items:
                                            properties:
                                              name:
                                                description: Its name.
                                                type: string
                                              type:
                                                description: >-
                                                  Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                                  since routers differ without.
                                                enum:
                                                - Exact
                                                - RegularExpression
                                                type: string
                                              value:
                                                description: Its value.
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        method:
                                          description: The HTTP method, such as GET.
                                          type: string
                                        path:
                                          description: The path.
                                          properties:
                                            type:
                                              description: PathPrefix (the default), which compares whole segments, or Exact.
                                              enum:
                                              - PathPrefix
                                              - Exact
                                              type: string
                                            value:
                                              description: A path that starts with a slash.
                                              type: string
                                          required:
                                          - value
                                          type: object
                                        queryParams:
                                          description: Query parameters.
                                          items:
                                            properties:
                                              name:
                                                description: Its name.
                                                type: string
                                              type:
                                                description: >-
                                                  Exact (the default) or RegularExpression. Anchor an expression with ^ and $,
                                                  since routers differ without.
                                                enum:
                                                - Exact
                                                - RegularExpression
                                                type: string
                                              value:
                                                description: Its value.
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                  percent:
                                    description: The percentage of requests to copy, from 1 to 100. Default 100.
                                    format: int64
                                    minimum: 0.0
                                    type: integer
                                type: object
                              type: array
                            nodes:
                              description: >-
                                For a DaemonSet, how the nodes that this step adds are chosen. Other kinds
                                ignore it.
                              properties:
                                selector:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    Labels that the nodes must have. The step's replicas then counts among these
                                    nodes.
                                  type: object
                                spreadOver:
                                  description: >-
                                    A node label, such as topology.kubernetes.io/zone, over whose values the nodes
                                    are spread evenly.
                                  type: string
                              type: object
                            replicas:
                              anyOf:
                              - {}
                              - {}
                              description: "Canary pods, as a count or a share such as 25%. Default: the share of the weight or the mirror, rounded up, or 1 for a match. Never fewer than in an earlier step, nor more than the workload's replicas. For a DaemonSet it counts nodes."
                              x-kubernetes-int-or-string: true
                            weight:
                              description: "The percentage of requests for the canary, from 0 to 100. It cannot fall. Default: the previous step's, or 0."
                              format: int64
                              minimum: 0.0
                              type: integer
                          type: object
                        type: array
                      traffic:
                        description: How requests reach the canary.
                        properties:
                          canaryService:
                            description: "The name of the Service that Rollgate creates for the canary pods, with routes or for blue/green. Default: SERVICE-canary."
                            type: string
                          drain:
                            description: >-
                              How long canary pods and their Service outlive their last share of traffic.
                              Default 30s.
                            pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                            type: string
                          handBack:
                            description: "After the promotion, returns the canary's weight to the Service in steps. Default: at once."
                            properties:
                              decrement:
                                description: By how many percentage points the weight falls each time.
                                format: int64
                                minimum: 0.0
                                type: integer
                              interval:
                                description: The time between two falls.
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                            required:
                            - decrement
                            - interval
                            type: object
                          routes:
                            description: >-
                              The routes whose weights Rollgate moves. With none, traffic splits by pod
                              count, or the Service switches if a step has pods and weight 0.
                            items:
                              properties:
                                assumeFeatures:
                                  description: >-
                                    Features that the router has although its GatewayClass or IngressClass does not
                                    show them, by the names in Rollgate's message.
                                  items:
                                    type: string
                                  type: array
                                kind:
                                  description: >-
                                    HTTPRoute, GRPCRoute, Ingress, TraefikService, VirtualService, or a kind that
                                    the installer has declared.
                                  type: string
                                name:
                                  description: "One route, by its name without a namespace. Default: all that point at the Service."
                                  type: string
                                optional:
                                  description: "If true, a workload that has no such route is split by pod count. Default: its rollout waits for the route."
                                  type: boolean
                                settle:
                                  description: "The least time that a change of the route is given to take effect, for a load balancer that reports it sooner. Default: until its status shows the change, or 3s if it never does."
                                  pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                  type: string
                                splitBy:
                                  description: "For a VirtualService: Host (the default) sends the canary's share to its own Service, and Subset to a subset that Rollgate adds to your DestinationRule."
                                  enum:
                                  - Host
                                  - Subset
                                  type: string
                              required:
                              - kind
                              type: object
                            type: array
                          service:
                            description: "The Service in front of the workload. Default: the Service with the workload's name, or else the only one that selects its pods."
                            type: string
                          sticky:
                            description: >-
                              Keeps each client on the side that it first met, by a cookie. The weight then
                              splits new clients. Write {} for the defaults.
                            properties:
                              cookie:
                                description: "The cookie's name. Workloads behind one host need different ones. Default: rollgate-SERVICE."
                                type: string
                              maxAge:
                                description: "How long a client keeps it. Default: until the browser closes."
                                pattern: ^(0|([0-9]*\.?[0-9]+(ms|s|m|h|d))+)$
                                type: string
                            type: object
                        type: object
                      vars:
                        additionalProperties:
                          type: string
                        description: >-
                          Values for {{ vars.NAME }} in checks and in templated hooks. A workload's
                          annotation rollgate.dev/var.NAME overrides one.
                        type: object
                    type: object
                required:
                - hash
                - kind
                - name
                - spec
                type: object
              record:
                description: "With the chart's value record: Due until that webhook has the finished revision, and then Sent, or Dropped after a week of attempts."
                type: string
              skipped:
                description: The plan's optional routes and checks that do not apply to this workload.
                items:
                  properties:
                    cause:
                      description: Why it does not apply.
                      type: string
                    kind:
                      description: Route or Check.
                      type: string
                    name:
                      description: A check's name. For a route its kind, and its name if the plan gives one.
                      type: string
                  required:
                  - cause
                  - kind
                  - name
                  type: object
                type: array
              stable:
                description: The pods of the stable template.
                properties:
                  availableReplicas:
                    description: How many have been ready for minReadySeconds.
                    format: int64
                    minimum: 0.0
                    type: integer
                  podHash:
                    description: >-
                      The pods' label pod-template-hash, or for a DaemonSet or a StatefulSet
                      controller-revision-hash.
                    type: string
                  replicas:
                    description: How many pods are wanted.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - availableReplicas
                - replicas
                type: object
              step:
                description: The current step, from 1.
                format: int64
                minimum: 0.0
                type: integer
              timeline:
                description: The last 50 transitions, oldest first.
                items:
                  properties:
                    at:
                      description: When it happened.
                      format: date-time
                      type: string
                    message:
                      description: What happened, in a sentence.
                      type: string
                    reason:
                      description: >-
                        What happened, in one word. If there is a Kubernetes Event, this is its reason
                        too.
                      type: string
                    weight:
                      description: The canary's share of the traffic just after it.
                      format: int64
                      minimum: 0.0
                      type: integer
                  required:
                  - at
                  - message
                  - reason
                  type: object
                type: array
              together:
                description: Where it stands among the workloads that it is released with.
                properties:
                  members:
                    description: The other workloads.
                    items:
                      type: string
                    type: array
                  passed:
                    description: It could be promoted now, and waits only for them.
                    type: boolean
                  replaced:
                    description: Its own pods are replaced and baked, and it waits only for those revisions.
                    type: boolean
                  revisions:
                    description: Their revisions that are promoted with this one.
                    items:
                      type: string
                    type: array
                  since:
                    description: One of them that fails from this moment on rolls this revision back.
                    format: date-time
                    type: string
                required:
                - members
                - since
                type: object
              traffic:
                description: The Service and routes that were found when the canary began.
                properties:
                  bySubset:
                    description: The canary is a subset of the Service.
                    type: boolean
                  canaryService:
                    description: The Service that Rollgate created for the canary.
                    type: string
                  host:
                    description: Their first host name, which a probe through the gateway asks for.
                    type: string
                  joinsEarly:
                    description: >-
                      The pods have a readiness gate, so the canary's Service joins the routes at
                      weight 0 before its pods start.
                    type: boolean
                  keptServices:
                    description: >-
                      Other Services that select only this workload, and so keep to the stable pods
                      too.
                    items:
                      type: string
                    type: array
                  otherServices:
                    description: >-
                      Other Services that select the canary pods, and send them traffic whatever the
                      weight. At most 10 are listed.
                    items:
                      type: string
                    type: array
                  routes:
                    description: >-
                      The routes that carry the weight, and their DestinationRules. With none, the
                      Service switches if there is a canary Service, and otherwise traffic splits by pod
                      count.
                    items:
                      properties:
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name, or `NAMESPACE/NAME` if it is in another namespace.
                          type: string
                        router:
                          description: The installer's declaration of a kind that is not built in.
                          properties:
                            apiVersion:
                              description: The group and version.
                              type: string
                            kind:
                              description: The name that plans use.
                              type: string
                            layout:
                              description: Where its fields are.
                              properties:
                                backends:
                                  description: The lists of backends, under spec. [] stands for each item of a list.
                                  items:
                                    type: string
                                  type: array
                                maxWeight:
                                  description: The highest weight that a backend may have.
                                  format: int64
                                  minimum: 0.0
                                  type: integer
                                namespace:
                                  description: The field of a backend that may name another namespace.
                                  type: string
                                observedGeneration:
                                  description: >-
                                    The field of the object in which the router reports the generation that it has
                                    applied.
                                  type: string
                                service:
                                  description: The field of a backend that has the Service's name.
                                  type: string
                                weight:
                                  description: The field of a backend that has its weight.
                                  type: string
                              required:
                              - backends
                              - service
                              - weight
                              type: object
                            resource:
                              description: The plural in URLs and roles.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - layout
                          - resource
                          type: object
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  service:
                    description: >-
                      The user's Service. Absent when there is none, or when it also serves another
                      workload.
                    type: string
                type: object
              unsentAlerts:
                description: Alerts that are still to be sent, oldest first.
                items:
                  description: A message that was stored with its transition, and has not been delivered yet.
                  properties:
                    alert:
                      description: The alert's name.
                      type: string
                    at:
                      description: When it happened.
                      format: date-time
                      type: string
                    command:
                      description: What to run next.
                      type: string
                    event:
                      description: held, waiting, promoted or failed.
                      enum:
                      - held
                      - waiting
                      - promoted
                      - failed
                      type: string
                    gate:
                      description: The gate that the revision was at.
                      type: string
                    message:
                      description: The cause.
                      type: string
                  required:
                  - alert
                  - at
                  - command
                  - event
                  - message
                  type: object
                type: array
              url:
                description: The revision's page in the hosted dashboard.
                type: string
              waitingFor:
                description: "The approval that the revision needs now: confirm-rollout, confirm-step or confirm-promotion."
                enum:
                - confirm-rollout
                - confirm-step
                - confirm-promotion
                - rollback
                - pause
                - resume
                - retry
                - bypass
                type: string
              warnings:
                description: >-
                  Protection that the plan asks for and this revision does not get, and checks
                  that can hardly fail.
                items:
                  type: string
                type: array
              weight:
                description: >-
                  The percentage of traffic that the canary really has. It ends at 100 after a
                  promotion, and otherwise at 0.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - canary
            - clock
            - conditions
            - message
            - observedGeneration
            - phase
            - stable
            - timeline
            - weight
            type: object
        required:
        - spec
        title: RolloutRevision
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.waitingFor
    - jsonPath: .status.record
    - jsonPath: .spec.workload.name
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rolloutfreezes.rollgate.dev
spec:
  group: rollgate.dev
  names:
    categories:
    - rollgate
    kind: RolloutFreeze
    plural: rolloutfreezes
    singular: rolloutfreeze
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          While it exists, no rollout in its namespace starts, leaves a step or begins
          its promotion. rollgate freeze creates it.
        properties:
          spec:
            description: Why, and for how long.
            properties:
              by:
                description: Who has declared it. Only your own user name is accepted.
                type: string
              reason:
                description: Why. Whoever waits is shown this.
                maxLength: 300
                minLength: 1
                type: string
              until:
                description: "When it ends. Default: when it is deleted, as by rollgate unfreeze."
                format: date-time
                type: string
            required:
            - reason
            type: object
          status:
            description: Whether Rollgate has taken note of it.
            properties:
              observedGeneration:
                description: The generation that Rollgate's leader obeys.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: RolloutFreeze
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clusterrolloutfreezes.rollgate.dev
spec:
  group: rollgate.dev
  names:
    categories:
    - rollgate
    kind: ClusterRolloutFreeze
    plural: clusterrolloutfreezes
    singular: clusterrolloutfreeze
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          While it exists, no rollout in any namespace starts, leaves a step or begins
          its promotion. rollgate freeze -A creates it.
        properties:
          spec:
            description: Why, and for how long.
            properties:
              by:
                description: Who has declared it. Only your own user name is accepted.
                type: string
              reason:
                description: Why. Whoever waits is shown this.
                maxLength: 300
                minLength: 1
                type: string
              until:
                description: "When it ends. Default: when it is deleted, as by rollgate unfreeze."
                format: date-time
                type: string
            required:
            - reason
            type: object
          status:
            description: Whether Rollgate has taken note of it.
            properties:
              observedGeneration:
                description: The generation that Rollgate's leader obeys.
                format: int64
                minimum: 0.0
                type: integer
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: ClusterRolloutFreeze
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: rollgate/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rolloutlogs.logs.rollgate.dev
spec:
  group: logs.rollgate.dev
  names:
    kind: RolloutLog
    plural: rolloutlogs
    singular: rolloutlog
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod
      name: Pod
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          The last lines that a crashed pod of a failed revision has logged. It has the
          revision's name, and goes with it.
        properties:
          spec:
            description: The log, and where it is from.
            properties:
              container:
                description: The container that crashed.
                type: string
              pod:
                description: The pod's name.
                type: string
              text:
                description: At most the last 100 lines, and at most 16 KiB.
                type: string
            required:
            - container
            - pod
            - text
            type: object
        required:
        - spec
        title: RolloutLog
        type: object
    served: true
    storage: true


---
# Source: rollgate/templates/optional-access.yaml
# Secrets and CronJobs must also opt in by a label, which RBAC cannot express.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-config-maps
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules: [{"apiGroups":[""],"resources":["configmaps"],"verbs":["get","list","watch","create","patch","delete"]}]
---
# Source: rollgate/templates/rbac.yaml
# In the namespaces that Rollgate gates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-workloads
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules:
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch, create]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [logs.rollgate.dev], resources: [rolloutlogs], verbs: [list, create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [get, list, watch, patch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, patch, create, delete]}
- {apiGroups: [traefik.io], resources: [traefikservices], verbs: [get, list, watch, patch]}
- {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [get, list, watch, patch]}
- {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [get, list, watch, patch, create, delete]}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [rollgate.dev], resources: [rolloutplans, rolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions/status, rolloutplans/status, rolloutfreezes/status], verbs: [patch]}
---
# Source: rollgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules:
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
- {apiGroups: [rollgate.dev], resources: [clusterrolloutplans, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [clusterrolloutplans/status, clusterrolloutfreezes/status], verbs: [patch]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [rollgate]
  verbs: [get, list, watch, patch]
---
# Source: rollgate/templates/user-roles.yaml
# Only reading joins the built-in roles. Whoever writes plans controls approval, so `edit` never does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-viewer
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions, rolloutplans, clusterrolloutplans], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# Source: rollgate/templates/user-roles.yaml
# It joins `view`, which reads pods' logs. It is no part of the viewer's or the approver's role, which do not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-log-reader
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
- {apiGroups: [logs.rollgate.dev], resources: [rolloutlogs], verbs: [get, list]}
---
# Source: rollgate/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-approver
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, approve]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# Source: rollgate/templates/user-roles.yaml
# For those who may stop a rollout, and not advance one: the verb stop allows only rollback and pause.
# They may also declare a freeze, and lift one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-operator
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, stop]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# Source: rollgate/templates/user-roles.yaml
# For emergencies: the verb bypass, and all that `rollgate release` needs when the server is gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollgate-releaser
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, delete, approve, bypass]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions/status], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch, update, patch]}
- {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list, create, update, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, update, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, update, patch, delete]}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [get, list, update, patch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, update, patch, delete]}
- {apiGroups: [traefik.io], resources: [traefikservices], verbs: [get, list, update, patch]}
- {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [get, list, update, patch]}
- {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [get, list, update, patch, delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, create]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}

---
# Source: rollgate/templates/optional-access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollgate-config-maps
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollgate-config-maps}
subjects:
- {kind: ServiceAccount, name: rollgate, namespace: rollgate-system}

---
# Source: rollgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollgate-workloads
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollgate-workloads}
subjects:
- {kind: ServiceAccount, name: rollgate, namespace: rollgate-system}
---
# Source: rollgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollgate}
subjects:
- {kind: ServiceAccount, name: rollgate, namespace: rollgate-system}
---
# Source: rollgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rollgate], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [rollgate-tls], verbs: [get, list, watch, update]}
---
# Source: rollgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollgate}
subjects:
- {kind: ServiceAccount, name: rollgate, namespace: rollgate-system}

---
# Source: rollgate/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: rollgate-api
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
spec:
  selector:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  ports:
  - {name: api, port: 443, targetPort: api}
---
# Source: rollgate/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: rollgate-metrics
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
spec:
  selector:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: rollgate/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: rollgate-webhook
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
spec:
  selector:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  ports:
  - {name: webhook, port: 443, targetPort: webhook}

---
# Source: rollgate/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
  namespace: rollgate-system
  annotations: {rollgate.dev/config-maps: default}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: rollgate
      app.kubernetes.io/instance: rollgate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: rollgate
        app.kubernetes.io/name: rollgate
    spec:
      serviceAccountName: rollgate
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: rollgate
            app.kubernetes.io/instance: rollgate
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: rollgate
            app.kubernetes.io/instance: rollgate
      containers:
      - name: rollgate
        image: "rollgate:0.1.0"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {"limits":{"cpu":"1","memory":"256Mi"},"requests":{"cpu":"20m","memory":"32Mi"}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args:
        - serve
        - --namespace=rollgate-system
        - --lease=rollgate
        - --webhook-configuration=rollgate
        - --log-format=json
        - --log-level=info
        - "--api-url=https://rollgate-api.rollgate-system.svc"
        - "--config-map-namespaces=*"
        - --cert-secret=rollgate-tls
        - --cert-names=rollgate-webhook.rollgate-system.svc,localhost,rollgate-api.rollgate-system,rollgate-api.rollgate-system.svc,rollgate-api.rollgate-system.svc.cluster.local
        - --cert-lifetime=90d
        - --ca-lifetime=3650d
        ports:
        - {name: webhook, containerPort: 8443}
        - {name: api, containerPort: 8444}
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
---
# Source: rollgate/templates/webhooks.yaml
# Rollgate fills in each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: rollgate
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
webhooks:
# Each entry named "rest" takes the updates that its strict twin skips, and lets them pass while Rollgate is down.
# This one comes first, or it would be asked again about what its twin has just held.
- name: workload-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/held, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# A workload is gated by its own label, by its Namespace's, or by a hold that has outlived both.
- name: workload.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: DoesNotExist}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/plan, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject == null ? object.metadata.?labels[?'rollgate.dev/held'].hasValue() || object.spec.template.?metadata.?annotations[?'rollgate.dev/config'].hasValue() : (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: namespace-workload.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload-in-gated-namespace
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [deployments, daemonsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject == null ? object.metadata.?labels[?'rollgate.dev/held'].hasValue() || object.spec.template.?metadata.?annotations[?'rollgate.dev/config'].hasValue() || object.metadata.?labels[?'rollgate.dev/plan'].hasValue() : (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: held-workload.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: DoesNotExist}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/held, operator: Exists}
    - {key: rollgate.dev/plan, operator: DoesNotExist}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !object.metadata.?labels[?'rollgate.dev/plan'].hasValue() && (oldObject == null || (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# The same three for StatefulSets in a Namespace with a plan, which gates them only if it has opted them in.
- name: statefulset.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: Exists}
    - {key: rollgate.dev/statefulsets, operator: NotIn, values: ["true"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/plan, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject == null ? object.metadata.?labels[?'rollgate.dev/held'].hasValue() || object.spec.template.?metadata.?annotations[?'rollgate.dev/config'].hasValue() : (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: namespace-statefulset.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload-in-gated-namespace
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: Exists}
    - {key: rollgate.dev/statefulsets, operator: In, values: ["true"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject == null ? object.metadata.?labels[?'rollgate.dev/held'].hasValue() || object.spec.template.?metadata.?annotations[?'rollgate.dev/config'].hasValue() || object.metadata.?labels[?'rollgate.dev/plan'].hasValue() : (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: held-statefulset.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
    - {key: rollgate.dev/plan, operator: Exists}
    - {key: rollgate.dev/statefulsets, operator: NotIn, values: ["true"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/held, operator: Exists}
    - {key: rollgate.dev/plan, operator: DoesNotExist}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !object.metadata.?labels[?'rollgate.dev/plan'].hasValue() && (oldObject == null || (object.spec.template != oldObject.spec.template
        || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
        || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
          && (object.spec.?paused != oldObject.spec.?paused
            || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
            || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
            || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
            || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: workload-status.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload-status
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [deployments/status, daemonsets/status], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/held, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      object.metadata.?labels[?'rollgate.dev/held'].orValue('') == 'rejected'
      || object.status.?conditions.orValue([]).exists(it, it.?message.orValue('').startsWith('Rollgate rejected '))
      || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: statefulset-status.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/workload-status
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [statefulsets/status], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/held, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      object.status.?currentRevision != oldObject.status.?currentRevision
      || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: replicaset.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/replicaset
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], resources: [replicasets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      [object, oldObject].exists(it, it != null
        && it.metadata.?annotations.orValue({}).exists(key, key in ['rollgate.dev/size', 'rollgate.dev/hold']))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: ungated.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/ungated
  rules:
  - {apiGroups: ["batch"], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/plan, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !has(object.metadata.ownerReferences)
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# A pod does not show whether its DaemonSet is held, so the webhook has to look.
- name: pod.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/pod
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      request.namespace in [] && (object.metadata.?annotations[?'rollgate.dev/config'].hasValue()
        || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: pod-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/pod
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.namespace in []) && (object.metadata.?annotations[?'rollgate.dev/config'].hasValue()
        || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# OpenTelemetry's operator finds no Deployment above a canary. This entry takes the pods that it has named, or will name.
- name: pod-telemetry.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/pod
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet')
      && (object.metadata.?annotations.orValue({}).exists(key, key.startsWith('instrumentation.opentelemetry.io/inject-'))
        || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(it, it.?env.orValue([]).exists(env,
          env.name == 'OTEL_RESOURCE_ATTRIBUTES' && env.?value.orValue('').contains('k8s.replicaset.name=')
          && !env.value.contains('k8s.deployment.name='))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: service.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/service
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || ((object.spec.?selector != oldObject.spec.?selector
            || (object.spec.?ports != oldObject.spec.?ports && oldObject.metadata.?annotations[?'rollgate.dev/bridge'].hasValue())
            || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key]))))
          && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
            || object.spec.?selector.orValue({}).exists(key, key in ['pod-template-hash', 'controller-revision-hash'])))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: service-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/service
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || ((object.spec.?selector != oldObject.spec.?selector
            || (object.spec.?ports != oldObject.spec.?ports && oldObject.metadata.?annotations[?'rollgate.dev/bridge'].hasValue())
            || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key]))))
          && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
            || object.spec.?selector.orValue({}).exists(key, key in ['pod-template-hash', 'controller-revision-hash'])))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: budget.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/service
  rules:
  - {apiGroups: ["policy"], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["selector"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["selector"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: budget-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/service
  rules:
  - {apiGroups: ["policy"], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["selector"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["selector"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: route.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["gateway.networking.k8s.io"], apiVersions: [v1], resources: [httproutes, grpcroutes], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || ((object.spec.?rules != oldObject.spec.?rules || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key]))))
          && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
            || object.spec.?rules.orValue([]).exists(rule, rule.?backendRefs.orValue([]).exists(backend,
              oldObject.metadata.?annotations.orValue({}).exists(key, key.startsWith('split.rollgate.dev/')
                && oldObject.metadata.annotations[key].contains('"canaryService":"' + backend.name + '"'))))))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: route-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["gateway.networking.k8s.io"], apiVersions: [v1], resources: [httproutes, grpcroutes], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || ((object.spec.?rules != oldObject.spec.?rules || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key]))))
          && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
            || object.spec.?rules.orValue([]).exists(rule, rule.?backendRefs.orValue([]).exists(backend,
              oldObject.metadata.?annotations.orValue({}).exists(key, key.startsWith('split.rollgate.dev/')
                && oldObject.metadata.annotations[key].contains('"canaryService":"' + backend.name + '"'))))))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: ingress.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["networking.k8s.io"], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : false)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: ingress-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["networking.k8s.io"], apiVersions: [v1], resources: [ingresses], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : false)))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: traefik.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["traefik.io"], apiVersions: [v1alpha1], resources: [traefikservices], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["weighted","mirroring"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["weighted","mirroring"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: traefik-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["traefik.io"], apiVersions: [v1alpha1], resources: [traefikservices], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["weighted","mirroring"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["weighted","mirroring"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: istio.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["networking.istio.io"], apiVersions: [v1], resources: [virtualservices, destinationrules], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["http","tcp","tls","subsets"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["http","tcp","tls","subsets"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: istio-rest.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/route
  rules:
  - {apiGroups: ["networking.istio.io"], apiVersions: [v1], resources: [virtualservices, destinationrules], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/managed, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate' || (oldObject == null
        || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
          ? ["http","tcp","tls","subsets"].exists(key, object.spec[?key] != oldObject.spec[?key]) || [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
          : !["http","tcp","tls","subsets"].exists(key, object.spec[?key] != oldObject.spec[?key]))))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: revision.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/revision
  rules:
  - {apiGroups: ["rollgate.dev"], apiVersions: [v1], resources: [rolloutrevisions], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate') && !(request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller'])
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# It only makes the revision cheaper to write.
- name: revision-own.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/revision
  rules:
  - {apiGroups: ["rollgate.dev"], apiVersions: [v1], resources: [rolloutrevisions], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate'
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
# The worker checks a plan again before it follows it, so this entry need not block.
- name: plan.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/plan
  rules:
  - {apiGroups: ["rollgate.dev"], apiVersions: [v1], resources: [rolloutplans, clusterrolloutplans], operations: [CREATE, UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject == null || object.metadata.?annotations != oldObject.metadata.?annotations
      || object.exists(key, !(key in ['metadata', 'status']) && object[?key] != oldObject[?key])
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
- name: namespace.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: rollgate-webhook
      namespace: rollgate-system
      path: /admit/namespace
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/plan, operator: Exists}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue() && [[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
        pair[0].metadata[?part].orValue({}).exists(key,
          key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
          && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
  - name: not-releasing
    expression: |-
      !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())

---
# Source: rollgate/templates/audit.yaml
# It refuses nothing. As a policy, it sees the decisions of every channel, also while Rollgate is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate.audit.rollgate.dev
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [rollgate.dev], apiVersions: [v1], resources: [rolloutrevisions, rolloutrevisions/status], operations: [UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [UPDATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: may-be-a-decision
    expression: |-
      !request.?dryRun.orValue(false) && (
        request.resource.resource == 'rolloutrevisions' && request.?subResource.orValue('') == '' ? true
        : request.options.?fieldManager.orValue('') == 'rollgate-release' ? authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.resource.resource == 'namespaces' ? object.metadata.name : request.namespace).check('bypass').allowed()
        : request.resource.resource == 'namespaces' || (request.resource.group == 'apps' && !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate')
          && object.metadata.?annotations[?'rollgate.dev/hold'].orValue('').matches('"(bypass|notice)":')
          && object.metadata.?annotations[?'rollgate.dev/hold'] != oldObject.metadata.?annotations[?'rollgate.dev/hold']))
  variables:
  # An annotation cannot ask the authorizer, so the condition above has done that.
  - name: skipsAdmission
    expression: >-
      request.options.?fieldManager.orValue('') == 'rollgate-release' && (request.resource.group == 'apps'
      || (request.resource.resource == 'rolloutrevisions' && request.?subResource.orValue('') == 'status'))
  - {name: revision, expression: dyn(object).spec}
  - name: decisions
    expression: >-
      request.resource.resource == 'rolloutrevisions' && size(variables.revision.decisions) > size(dyn(oldObject).spec.decisions)
      ? [variables.revision.decisions[size(variables.revision.decisions) - 1]] : []
  # Admission writes each use of the verb bypass into the hold, as JSON.
  - name: earlierExemptions
    expression: >-
      oldObject.metadata.?annotations[?'rollgate.dev/hold'].orValue('').findAll(r'"(bypass|notice)":\{("(\\.|[^"\\])*"|[^}"])*\}')
  - name: exemptions
    expression: >-
      request.resource.group != 'apps' ? [] : object.metadata.?annotations[?'rollgate.dev/hold'].orValue('')
      .findAll(r'"(bypass|notice)":\{("(\\.|[^"\\])*"|[^}"])*\}').filter(it, !(it in variables.earlierExemptions))
  - name: planChanges
    expression: >-
      request.resource.resource != 'namespaces' ? [] : [['labels', 'rollgate.dev/plan'], ['labels', 'rollgate.dev/statefulsets'], ['annotations', 'rollgate.dev/allowed-plans']]
      .map(at, [at[1]] + [dyn(oldObject), dyn(object)].map(it, it == null ? '' : string(it.metadata[?at[0]][?at[1]].orValue(''))))
      .filter(it, it[1] != it[2] && (it[0] != 'rollgate.dev/plan' || it[1] != '') && (it[0] != 'rollgate.dev/statefulsets' || it[1] == 'true'))
      .map(it, 'changing ' + it[0] + ' from "' + it[1] + '" to "' + it[2] + '" on the Namespace')
  - name: bypassByCaller
    expression: >-
      '{"action":"bypass","by":' + strings.quote(string(request.userInfo.username).findAll('[^\\x00-\\x1f]+').join(' ')) + ',"reason":'
  auditAnnotations:
  - key: decision
    valueExpression: >-
      size(variables.decisions) > 0 ? string(variables.decisions.map(it,
        '{"action":"' + string(it.action) + '","by":' + strings.quote(string(it.by).findAll('[^\\x00-\\x1f]+').join(' '))
        + ',"at":"' + string(it.at) + '"' + (has(it.step) ? ',"step":' + string(it.step) : '')
        + (has(it.reason) ? ',"reason":' + strings.quote(string(it.reason).findAll('[^\\x00-\\x1f]+').join(' ')) : '')
        + ',"workload":"' + string(variables.revision.workload.kind) + '/' + string(variables.revision.workload.name)
        + '","revision":' + string(variables.revision.number)
        + (has(variables.revision.release) ? ',"release":' + strings.quote(string(variables.revision.release).findAll('[^\\x00-\\x1f]+').join(' ')) : '') + '}')[0])
      : size(variables.planChanges) > 0
      ? string(variables.bypassByCaller) + strings.quote(string(variables.planChanges.join(', and ')).findAll('[^\\x00-\\x1f]+').join(' ')) + '}'
      : variables.skipsAdmission ? string(variables.bypassByCaller) + '"skipping admission with the field manager rollgate-release"}'
      : size(variables.exemptions) > 0 ? '{"action":"bypass",' + string(variables.exemptions[0]).substring(size('"bypass":{'))
      : ''
---
# Source: rollgate/templates/policies.yaml
# These run after every webhook, and also while Rollgate is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-hold
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [UPDATE]}
  matchConditions:
  # Only for speed: the API server converts both objects once for this, and three more times for the validations.
  - name: may-be-refused
    expression: |-
      ![[oldObject, object].map(it, it.metadata.?labels[?'rollgate.dev/held'].orValue(''))].all(held,
        object.metadata.?labels[?'rollgate.dev/plan'] == oldObject.metadata.?labels[?'rollgate.dev/plan']
        && (held[1] in ['', 'released'] || dyn(object).spec.?paused.orValue(false)
          || (request.resource.resource == 'daemonsets' && dyn(object).spec.?updateStrategy.?type.orValue('') == 'OnDelete'))
        && (held[1] == 'waiting' || ((held[0] in ['', 'released'] || held[1] == 'rejected' || request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate')
          && object.spec.template == oldObject.spec.template)))
      && !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
  variables:
  - {name: was, expression: "oldObject.metadata.?labels[?'rollgate.dev/held'].orValue('')"}
  - {name: is, expression: "object.metadata.?labels[?'rollgate.dev/held'].orValue('')"}
  - {name: isStateful, expression: "request.resource.resource == 'statefulsets'"}
  - name: inherited
    expression: >-
      !variables.isStateful || namespaceObject.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') == 'true'
      ? namespaceObject.metadata.?labels[?'rollgate.dev/plan'] : optional.none()
  - {name: isSameHold, expression: "variables.was in ['waiting', 'rejected'] && object.spec.template == oldObject.spec.template"}
  - {name: oldPlan, expression: "oldObject.metadata.?labels[?'rollgate.dev/plan'].or(variables.inherited)"}
  - {name: newPlan, expression: "object.metadata.?labels[?'rollgate.dev/plan'].or(variables.inherited)"}
  - name: choices
    expression: >-
      namespaceObject.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue('').split(',').map(it, it.trim()).filter(it, it != '')
  validations:
  - expression: >-
      !(variables.oldPlan.hasValue() || variables.newPlan.hasValue() || variables.was != '')
      || object.spec.template == oldObject.spec.template || variables.is == 'waiting'
      || (variables.is == 'rejected'
        && object.metadata.?annotations[?'rollgate.dev/hold'] != oldObject.metadata.?annotations[?'rollgate.dev/hold'])
    message: >-
      this template changed without a hold, so another webhook changed it after Rollgate's, or Rollgate's is missing;
      change the template yourself so that Rollgate can hold it, or repair the installation
  - expression: >-
      variables.is in ['', 'released'] || variables.isStateful || dyn(object).spec.?paused.orValue(false)
      || dyn(object).spec.?updateStrategy.?type.orValue('') == 'OnDelete'
    message: a held Deployment stays paused, and a held DaemonSet OnDelete; see `rollgate status`
  - expression: >-
      variables.is in ['', 'released'] || !variables.isStateful
      || (variables.isSameHold && (request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate'
        || oldObject.metadata.?annotations[?'rollgate.dev/hold'].orValue('').contains('"everywhere":true')))
      || dyn(object).spec.?updateStrategy.?rollingUpdate.?partition.orValue(-1)
        >= (variables.isSameHold ? dyn(oldObject).spec.?updateStrategy.?rollingUpdate.?partition.orValue(0) : dyn(2147483647))
    message: >-
      only Rollgate lowers the partition of a held StatefulSet, and a replica from before its upgrade cannot set it;
      see `rollgate status`, and try again
  - expression: >-
      variables.was in ['', 'released'] || variables.is in ['waiting', 'rejected'] || request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate'
    message: only Rollgate ends a hold; use `rollgate undo` or `rollgate release`
  - expression: >-
      !variables.oldPlan.hasValue() || variables.oldPlan == variables.newPlan
      || [variables.oldPlan, variables.newPlan].all(it, it.hasValue() && (it == variables.inherited || it.value() in variables.choices))
      || authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed()
    reason: Forbidden
    message: changing which plan gates a workload needs the verb bypass on rolloutrevisions.rollgate.dev
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-namespace
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/plan, operator: Exists}
    resourceRules:
    # Both subresources can change labels.
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [UPDATE]}
  validations:
  - expression: >-
      !oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue()
      || oldObject.metadata.?labels[?'rollgate.dev/plan'] == object.metadata.?labels[?'rollgate.dev/plan']
      || authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.name).check('bypass').allowed()
    reason: Forbidden
    message: changing a Namespace's plan needs the verb bypass on rolloutrevisions.rollgate.dev
  - expression: >-
      !oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue()
      || oldObject.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') != 'true'
      || object.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') == 'true'
      || authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.name).check('bypass').allowed()
    reason: Forbidden
    message: taking StatefulSets out of a Namespace's plan needs the verb bypass on rolloutrevisions.rollgate.dev
---
# Source: rollgate/templates/policies.yaml
# The pods below the partition are made from this revision. The controller moves it once no stable pod is left.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-current-revision
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/held, operator: In, values: [waiting, rejected]}
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/status], operations: [UPDATE]}
  validations:
  - expression: |-
      oldObject.status.?currentRevision.orValue('') in ['', string(object.status.?currentRevision.orValue(''))]
      || request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate'
      || (request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
    message: a held StatefulSet keeps its current revision, so its status stands still until Rollgate is back
---
# Source: rollgate/templates/policies.yaml
# During an upgrade, an older replica would take a StatefulSet for a Deployment, and select its pods by a label that they lack.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-pin
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/managed, operator: Exists}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
    - {apiGroups: [networking.istio.io], apiVersions: [v1], resources: [destinationrules], operations: [UPDATE]}
  variables:
  - name: isMarked
    expression: >-
      [dyn(oldObject), dyn(object)].map(it, it.metadata.?annotations.orValue({}).exists(key,
        key.contains('rollgate.dev/') && it.metadata.annotations[key].contains('"workload":"statefulset/')))
  - name: selectors
    expression: >-
      [dyn(object).spec.?selector.orValue({})] + dyn(object).spec.?subsets.orValue([]).map(it, it.?labels.orValue({}))
  validations:
  - expression: >-
      variables.isMarked[1] ? !variables.selectors.exists(it, 'pod-template-hash' in it)
      : !variables.isMarked[0] || !variables.selectors.exists(it, 'controller-revision-hash' in it)
    message: a replica from before Rollgate's upgrade cannot steer the requests of a StatefulSet; try again in a moment
---
# Source: rollgate/templates/policies.yaml
# It also covers a Namespace with no plan, since the list could otherwise be written before the label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-allowed-plans
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [CREATE, UPDATE]}
  validations:
  - expression: >-
      object.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue('')
        == (oldObject == null ? '' : oldObject.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue(''))
      || authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(object.metadata.name).check('bypass').allowed()
    reason: Forbidden
    message: changing the annotation rollgate.dev/allowed-plans needs the verb bypass on rolloutrevisions.rollgate.dev
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-revision
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [rollgate.dev]
      apiVersions: [v1]
      resources: [rolloutrevisions, rolloutrevisions/status]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  - name: not-rollgate
    expression: |-
      !(request.userInfo.username == 'system:serviceaccount:rollgate-system:rollgate')
      && !(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
        && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
        && authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace(request.namespace).check('bypass').allowed())
  validations:
  - expression: request.operation != 'CREATE' && request.?subResource.orValue('') == ''
    reason: Forbidden
    message: only Rollgate creates a revision and writes its status
  - expression: |-
      request.operation != 'DELETE'
      || oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed', 'Superseded', 'Cancelled']
      || request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller']
    reason: Forbidden
    message: this revision is running, and its canary would go with it; end it with `rollgate rollback` or `rollgate release`
  - expression: >-
      request.operation != 'UPDATE' || object.spec.decisions.all(it,
      it in oldObject.spec.decisions || it.by == request.userInfo.username)
    reason: Forbidden
    message: a decision carries the name of the person who makes it
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rollgate-freeze
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [rollgate.dev], apiVersions: [v1], resources: [rolloutfreezes, clusterrolloutfreezes], operations: [CREATE, UPDATE]}
  validations:
  - expression: >-
      object.spec.?by.orValue(request.userInfo.username) == request.userInfo.username
      || (oldObject != null && oldObject.spec == object.spec)
    reason: Forbidden
    message: a freeze carries the name of the person who declares or changes it; put your own in spec.by, or leave that out
---
# Source: rollgate/templates/audit.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate.audit.rollgate.dev
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate.audit.rollgate.dev
  validationActions: [Audit]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}

---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-hold
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-hold
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-namespace
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-namespace
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-current-revision
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-current-revision
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-pin
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-pin
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-allowed-plans
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-allowed-plans
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-revision
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-revision
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
---
# Source: rollgate/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rollgate-freeze
  labels:
    app.kubernetes.io/name: rollgate
    app.kubernetes.io/instance: rollgate
spec:
  policyName: rollgate-freeze
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["rollgate-system"]}
