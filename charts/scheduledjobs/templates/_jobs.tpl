{{/* The `jobs` value as manifests: what is installed, and what the check hook reads. */}}
{{- define "scheduledjobs.jobs" -}}
{{- $seen := list -}}
{{- range .Values.jobs }}
{{- if has .name $seen }}{{ fail (printf "jobs has two entries named %q" .name) }}{{ end }}
{{- $seen = append $seen .name }}
{{- if hasKey . "deleteAfter" }}{{ fail (printf "job %q has deleteAfter, but each upgrade would create it again: remove that field" .name) }}{{ end }}
{{- if ne (.scheduler | default $.Values.scheduler) $.Values.scheduler }}
{{- fail (printf "job %q names the scheduler %q, but this release is %q: remove its scheduler field" .name .scheduler $.Values.scheduler) }}
{{- end }}
---
apiVersion: scheduledjobs.dev/v1alpha1
kind: ScheduledJob
metadata:
  {{- include "scheduledjobs.metadata" (list $ .name) | nindent 2 }}
    {{- $own := include "scheduledjobs.labels" $ | fromYaml }}
    {{- range $key, $value := .labels }}
    {{- if hasKey $own $key }}{{ fail (printf "a job has the label %s, which the chart sets itself: remove it" $key) }}{{ end }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  {{- set (omit . "name" "labels") "scheduler" $.Values.scheduler | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- define "scheduledjobs.schedulePath" -}}
{{- ternary .schedule (printf "%s/%s" .app .schedule | clean) (isAbs .schedule) -}}
{{- end }}

{{/* Takes root, values, name, events, args, serviceAccount and optionally argoWave: a Job that runs one command as a Helm hook. */}}
{{- define "scheduledjobs.hook" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "scheduledjobs.metadata" (list .root (printf "%s-%s" (include "scheduledjobs.fullname" .root) .name)) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ .events }}
    # Helm prints the log of a hook that fails, and the Job stays for `kubectl logs`.
    helm.sh/hook-output-log-policy: hook-failed
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- with .argoWave }}
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: {{ . | quote }}
    {{- end }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ int .values.hooks.timeoutSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    {{- include "scheduledjobs.hookPod" . | nindent 4 }}
{{- end }}

{{/* Takes values, name, args and serviceAccount: the metadata and the spec of a hook's Pod. */}}
{{- define "scheduledjobs.hookPod" -}}
{{- $values := .values -}}
{{- $_ := set $values "podAnnotations" (merge dict ($values.hooks.podAnnotations | default dict) ($values.podAnnotations | default dict)) -}}
metadata:
  {{- include "scheduledjobs.podMetadata" $values | nindent 2 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ .serviceAccount | quote }}
  automountServiceAccountToken: true
  {{- include "scheduledjobs.podSpec" $values | nindent 2 }}
  containers:
    - {{ include "scheduledjobs.container" . | indent 6 | trim }}
      terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
