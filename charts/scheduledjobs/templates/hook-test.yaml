{{- include "scheduledjobs.fillDefaults" . -}}
{{- if .Values.notices -}}
{{- $values := deepCopy .Values -}}
{{- $args := list "check" "--notices" (include "scheduledjobs.mountNotices" $values) "--send" -}}
{{- $pod := include "scheduledjobs.hookPod" (dict "values" $values "name" "test" "args" $args "serviceAccount" (include "scheduledjobs.serviceAccountName" .)) | fromYaml -}}
{{- /* `helm test --logs` reads only a hook that is a Pod, and only if that is still there after it has succeeded. */ -}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" "helm.sh/hook-output-log-policy" "hook-failed" -}}
{{- $named := dict "name" (printf "%s-test" (include "scheduledjobs.fullname" .)) "namespace" .Release.Namespace "annotations" $hook -}}
apiVersion: v1
kind: Pod
metadata:
  {{- merge $named $pod.metadata | toYaml | nindent 2 }}
spec:
  activeDeadlineSeconds: {{ int $values.hooks.timeoutSeconds }}
  {{- toYaml $pod.spec | nindent 2 }}
{{- end }}
