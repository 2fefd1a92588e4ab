{{/* Takes the root context, a Role's name, and then ServiceAccounts: each a name, or namespace/name. */}}
{{- define "scheduledjobs.roleBinding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "scheduledjobs.metadata" (slice . 0 2) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ index . 1 | quote }}
subjects:
  {{- range slice . 2 }}
  - kind: ServiceAccount
    name: {{ base . | quote }}
    namespace: {{ ternary (dir .) $root.Release.Namespace (contains "/" .) | quote }}
  {{- end }}
{{- end }}

{{/* Takes root, name, account and rules. Grants them in each namespace that the release serves, and in no other. */}}
{{- define "scheduledjobs.grant" -}}
{{- $root := .root -}}
{{- $name := printf "%s.%s.%s" $root.Release.Namespace (include "scheduledjobs.fullname" $root) .name -}}
{{- range $namespace := $root.Values.namespaces | default (list $root.Release.Namespace) }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") }}
{{- $metadata := dict "name" $name "labels" (include "scheduledjobs.labels" $root | fromYaml) }}
{{- if ne $namespace "*" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- $.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.account | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* What a scheduler needs in a namespace to run its CronJobs. */}}
{{- define "scheduledjobs.commandRules" -}}
- apiGroups: [scheduledjobs.dev]
  resources: [scheduledjobs]
  # delete is for deleteAfter.
  verbs: [get, list, watch, delete]
- apiGroups: [scheduledjobs.dev]
  resources: [scheduledjobs/status]
  verbs: [update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list]
# patch sets activeDeadlineSeconds, which stops a Job's Pod and keeps its logs.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
# So that a CronJob which is resumed does not repeat the last run.
- apiGroups: [batch]
  resources: [cronjobs/status]
  verbs: [patch]
{{- end }}

{{/* What the team's dashboard needs in a namespace, to do there what it has found that a person may. */}}
{{- define "scheduledjobs.dashboardRules" -}}
- apiGroups: [scheduledjobs.dev]
  resources: [scheduledjobs]
  # The operator policy takes arguments only from those who have update.
  verbs: [get, list, watch, patch, update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [authorization.k8s.io]
  resources: [localsubjectaccessreviews{{ if has "*" (.Values.namespaces | default list) }}, subjectaccessreviews{{ end }}]
  verbs: [create]
{{- end }}
