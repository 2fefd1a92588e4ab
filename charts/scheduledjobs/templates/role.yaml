{{- include "scheduledjobs.fillDefaults" . -}}
{{- if .Values.rbac.create -}}
{{- $name := include "scheduledjobs.fullname" . -}}
{{- $account := include "scheduledjobs.serviceAccountName" . -}}
{{- $lease := include "scheduledjobs.schedulerName" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scheduledjobs.metadata" (list . $name) | nindent 2 }}
rules:
  # Kubernetes cannot restrict create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease }}{{ if not .Values.namespaces }}, {{ $lease }}.journal{{ end }}]
    verbs: [get, list, watch, update]
  {{- if .Values.namespaces }}
  # A standby asks after the leader's Pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  {{- else }}
  {{- include "scheduledjobs.commandRules" . | nindent 2 }}
  # A handler in a Job's Pod shows its progress in its log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  {{- end }}
---
{{ include "scheduledjobs.roleBinding" (list . $name $account) }}
{{- if .Values.namespaces }}
{{ include "scheduledjobs.grant" (dict "root" . "name" "commands" "account" $account "rules" (include "scheduledjobs.commandRules" .)) }}
{{- end }}
{{- end }}
