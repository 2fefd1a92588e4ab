{{- if and .Values.rbac.create (.Values.client).serviceAccounts -}}
{{- $name := printf "%s-client" (include "scheduledjobs.fullname" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scheduledjobs.metadata" (list . $name) | nindent 2 }}
rules:
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs]
    verbs: [get, list, create, patch, delete]
  # To tell, while it waits for a run, that no leader is left.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "scheduledjobs.schedulerName" . }}]
    verbs: [get]
---
{{ include "scheduledjobs.roleBinding" (concat (list . $name) .Values.client.serviceAccounts) }}
{{- end }}
