image:
  # Build the image from the Dockerfile, push it, and name it here.
  repository: rollgate
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicaCount: 2

# Gate only these namespaces, with rights in no others. Empty means all but Rollgate's own.
watchNamespaces: []

# Never gate these namespaces, whatever their labels say, and neither read nor write in them.
excludedNamespaces: []

# How many rollouts may run at once. 0 means no limit.
maxRollouts: 0

# Further kinds of route, each with where it keeps its backends and weights. See examples/routers/values.yaml.
routers: []

egress:
  # Checks and hooks may call the Services of their workload's namespace, and these: host names, *.SUFFIX and CIDRs.
  allow: []
  # An HTTP proxy for their https:// calls, such as http://proxy.example:3128.
  proxy: ""
  # For a proxy with a password, in place of that: a Secret whose key url has the whole URL.
  proxySecret: ""
  # Hosts, domains and addresses that are called without it, as in NO_PROXY.
  noProxy: []

aws:
  # Gives Rollgate a token with which the checks of cluster plans can assume IAM roles.
  webIdentity: false

secrets:
  # Where checks and hooks may read credentials. "*" means everywhere. Cluster plans read in Rollgate's own namespace.
  namespaces: []

# Its key namespaces lists where Rollgate may copy ConfigMaps, for gateConfig and to restore those that are pruned during
# a hold. "*" means everywhere, and [] nowhere. Without it, a new installation may do so in every namespace that it gates,
# and an upgrade keeps the list that it had.
configMaps: {}

secretSnapshots:
  # Those of them in which Rollgate may also copy Secrets that opt in.
  namespaces: []

failClosed:
  # While Rollgate is down, refuse here every DaemonSet's pods and those with gated configuration, rather than let them run
  # what is not approved. "*" means everywhere but kube-system.
  namespaces: []

jobs:
  # Where checks may run Jobs. "*" means everywhere.
  namespaces: []

logs:
  # Where checks may judge pods' logs. Whoever reads revisions there then sees masked errors. "*" means everywhere.
  namespaces: []

flagger:
  # The namespaces for which the API also serves Flagger's gates and load tests. "*" means all.
  namespaces: []

# Where async hooks send their verdicts, if not to the API's Service. Add its host to certificate.extraNames.
apiUrl: ""

# The dashboard for people without a kubeconfig. It needs url and oidc. See docs/single-sign-on.md.
dashboard:
  enabled: false
  # Where people reach it, such as https://rollgate.example.com. It cannot have a path.
  url: ""
  # How long a sign-in lasts, up to 7d. A change of someone's groups counts from their next one.
  sessionLifetime: 8h
  # Either of these brings that URL's host to the dashboard's Service, and must add TLS.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The Secret with the host's certificate. Empty means the controller's own.
    tlsSecret: ""
  httpRoute:
    enabled: false
    # Such as [{name: public, namespace: gateways, sectionName: https}].
    parentRefs: []
    annotations: {}

# The OpenID Connect provider at which the dashboard's users sign in. Its redirect URI is dashboard.url plus /auth/callback.
oidc:
  issuerUrl: ""
  clientId: ""
  # A Secret in Rollgate's namespace with the key clientSecret. Empty means a public client.
  existingSecret: ""
  # The CA of the provider's certificate in PEM, if it is not a public one.
  ca: ""
  # Besides openid. Some providers send groups only for the scope groups.
  scopes: [email, profile]
  # Give these five the values of the API server's --oidc-* flags, so that each person has one name.
  usernameClaim: sub
  usernamePrefix: ""
  groupsClaim: ""
  groupsPrefix: ""
  requiredClaims: {}

# Issuers whose tokens the HTTP API takes, such as GitHub Actions. Each has a url, an audience, requiredClaims and a prefix.
# See docs/token-issuers.md.
tokenIssuers: []

# This cluster's name, for alerts and records.
clusterName: ""

record:
  # Where the record of each finished revision is posted.
  url: ""
  # A Secret in Rollgate's namespace with the credentials for it. Without url, its key address holds the URL.
  secret: ""

crds:
  # Where several installations share a cluster, leave this on in one of them.
  install: true

certificate:
  # A Secret with tls.crt, tls.key and ca.crt. Empty means that Rollgate issues its own.
  existingSecret: ""
  # Further host names for the self-issued certificate, such as the API's outside name.
  extraNames: []
  lifetime: 90d
  caLifetime: 3650d

log:
  # text or json
  format: json
  # error, warn, info or debug
  level: info

# Further flags of `rollgate serve`, such as --shutdown-delay=10s.
extraArgs: []

resources:
  requests:
    cpu: 20m
    memory: 32Mi
  limits:
    cpu: "1"
    memory: 256Mi

# The pods' ports. The API server calls the webhook's, and a private GKE cluster's firewall lets it reach 10250.
ports:
  webhook: 8443
  api: 8444
  metrics: 8080
  dashboard: 8081

# For an API server that cannot reach pods, as on EKS with another CNI than Amazon's. The ports must be free on the nodes.
hostNetwork: false
# Empty means ClusterFirst, or ClusterFirstWithHostNet on the host's network.
dnsPolicy: ""

# Annotations of the MutatingWebhookConfiguration. AKS needs admissions.enforcer/disabled: "true".
webhookAnnotations: {}

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# Both need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers for each port. An empty list admits everyone.
  # The API server is rarely a pod, so name its addresses with ipBlock.
  webhookFrom: []
  apiFrom: []
  metricsFrom: []
  dashboardFrom: []
