{{- if .Values.schedule -}}
{{- /* A ServiceAccount of its own, so that the scheduler, where handlers run, cannot change ScheduledJobs. */ -}}
{{- $name := printf "%s-apply" (include "scheduledjobs.fullname" .) -}}
{{- $args := list "apply" (include "scheduledjobs.schedulePath" .Values) "--prune" "--scheduler" .Values.scheduler -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "scheduledjobs.metadata" (list . $name) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scheduledjobs.metadata" (list . $name) | nindent 2 }}
rules:
  - apiGroups: [scheduledjobs.dev]
    resources: [scheduledjobs]
    verbs: [get, list, create, patch, delete]
---
{{ include "scheduledjobs.roleBinding" (list . $name $name) }}
{{- end }}
---
{{ include "scheduledjobs.hook" (dict "root" . "values" (deepCopy .Values) "name" "apply" "events" "post-install,post-upgrade,post-rollback" "args" $args "serviceAccount" $name) }}
{{- end }}
