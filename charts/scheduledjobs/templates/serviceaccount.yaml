{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "scheduledjobs.metadata" (list . (include "scheduledjobs.serviceAccountName" .)) | nindent 2 }}
  {{- /* In Argo CD it comes before the check, which runs under it. */}}
  annotations:
    {{- merge dict (.Values.serviceAccount.annotations | default dict) (dict "argocd.argoproj.io/sync-wave" "-2") | toYaml | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
