apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scheduledjobs
rules:
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs]
    verbs: [get, list, watch]
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To tell whether the replica that claimed a run is still there.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # runDue needs neither of these two.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [scheduledjobs-default, scheduledjobs-default.journal]
    verbs: [get, update, list, watch]
