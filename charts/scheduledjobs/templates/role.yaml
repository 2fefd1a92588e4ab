{{- if .Values.rbac.create -}}
{{- $name := include "scheduledjobs.fullname" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scheduledjobs.metadata" (list . $name) | nindent 2 }}
rules:
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs]
    # delete is for deleteAfter.
    verbs: [get, list, watch, delete]
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs/status]
    verbs: [update]
  # Kubernetes cannot restrict create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "scheduledjobs.schedulerName" . }}, {{ include "scheduledjobs.schedulerName" . }}.journal]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  # patch sets activeDeadlineSeconds, which stops a Job's Pod and keeps its logs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  # A handler in a Job's Pod shows its progress in its log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch]
---
{{ include "scheduledjobs.roleBinding" (list . $name (include "scheduledjobs.serviceAccountName" .)) }}
{{- end }}
