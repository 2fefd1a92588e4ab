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
