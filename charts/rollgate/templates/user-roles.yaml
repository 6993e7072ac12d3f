# Only reading joins the built-in roles. Whoever writes plans controls approval, so `edit` never does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-viewer") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions, rolloutplans, clusterrolloutplans], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# It joins `view`, which reads pods' logs. It is no part of the viewer's or the approver's role, which do not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-log-reader") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
- {apiGroups: [logs.rollgate.dev], resources: [rolloutlogs], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-approver") }}
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, approve]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# For those who may stop a rollout, and not advance one: the verb stop allows only rollback and pause.
# They may also declare a freeze, and lift one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-operator") }}
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, stop]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
---
# For emergencies: the verb bypass, and all that `rollgate release` needs when the server is gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-releaser") }}
rules:
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, patch, delete, approve, bypass]}
- {apiGroups: [rollgate.dev], resources: [rolloutfreezes, clusterrolloutfreezes], verbs: [get, list, watch, create, delete]}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions/status], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch, update, patch]}
- {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list, create, update, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, update, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, update, patch, delete]}
{{ include "rollgate.routeRules" (list . "get, list, update, patch" "delete") }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, create]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
