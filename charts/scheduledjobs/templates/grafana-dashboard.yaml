{{- if (.Values.grafanaDashboard).enabled -}}
{{- $name := printf "%s-grafana" (include "scheduledjobs.fullname" .) -}}
{{- $metadata := include "scheduledjobs.metadata" (list . $name) | fromYaml -}}
{{- $labels := merge (deepCopy (.Values.grafanaDashboard.labels | default dict)) (dict "grafana_dashboard" "1") -}}
{{- $_ := mergeOverwrite $metadata (dict "labels" $labels "annotations" (.Values.grafanaDashboard.annotations | default dict)) -}}
{{- $dashboard := tpl (.Files.Get "grafana/dashboard.tpl") . | fromYaml -}}
{{- range $index, $panel := $dashboard.panels -}}
{{- $_ := set (set $panel "id" (add1 $index)) "datasource" (dict "type" "prometheus" "uid" "${datasource}") -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  # The sidecar puts all dashboards in one folder, so the file is named after the release.
  {{ .Release.Namespace }}-{{ $name }}.json: {{ toJson $dashboard | toJson }}
{{- end }}
