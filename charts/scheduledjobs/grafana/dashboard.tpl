{{- /* Grafana's JSON model, as YAML. templates/grafana-dashboard.yaml gives each panel its id and its data source. */ -}}
{{- $selector := include "scheduledjobs.seriesSelector" . -}}
{{- $gauge := dict -}}
{{- range list "failing" "ready" "overdue_seconds" "behind" "blocked" "suspended" "owed_runs" -}}
{{- $_ := set $gauge . (include "scheduledjobs.jobGauge" (list $ .)) -}}
{{- end -}}
{{- $problems := dict
  "failing" (printf "(%s == 1 unless %s)" $gauge.failing $gauge.suspended)
  "not ready" (printf "(%s == 0)" $gauge.ready)
  "overdue" (printf "(%s > 60)" $gauge.overdue_seconds)
  "behind" (printf "(%s == 1)" $gauge.behind)
  "blocked" (printf "(%s == 1)" $gauge.blocked) -}}
{{- $labelled := list -}}
{{- range $problem, $query := $problems -}}
{{- $labelled = append $labelled (printf `label_replace(%s, "problem", %q, "", "")` $query $problem) -}}
{{- end -}}
{{- $attention := join " or " $labelled -}}
uid: {{ printf "%s/%s" .Release.Namespace .Release.Name | sha256sum | trunc 16 | printf "scheduledjobs-%s" }}
title: {{ printf "ScheduledJobs: %s/%s" .Release.Namespace .Release.Name | quote }}
tags: [scheduledjobs]
schemaVersion: 39
refresh: 1m
time: { from: now-24h, to: now }
templating:
  list:
    - { name: datasource, label: Data source, type: datasource, query: prometheus }
panels:
  - title: Jobs that need attention
    type: stat
    gridPos: { "x": 0, "y": 0, w: 8, h: 4 }
    fieldConfig:
      defaults:
        thresholds: &redAboveZero { mode: absolute, steps: [{ color: green, value: null }, { color: red, value: 1 }] }
    targets:
      - refId: A
        instant: true
        # With no leader there is no answer, and not a 0 that would look healthy.
        expr: {{ printf "count(count by (namespace, scheduledjob) (%s)) or 0 * max(scheduledjobs_leader%s == 1)" $attention $selector | quote }}
  - title: Runs owed
    type: stat
    gridPos: { "x": 8, "y": 0, w: 8, h: 4 }
    fieldConfig:
      defaults: { thresholds: *redAboveZero }
    targets:
      - refId: A
        instant: true
        expr: {{ printf "sum(%s) or 0 * max(scheduledjobs_leader%s == 1)" $gauge.owed_runs $selector | quote }}
  - title: Leader
    type: stat
    gridPos: { "x": 16, "y": 0, w: 8, h: 4 }
    options: { textMode: name, colorMode: none }
    fieldConfig:
      defaults: { noValue: No leader }
    targets:
      - refId: A
        instant: true
        expr: {{ printf "scheduledjobs_leader%s == 1" $selector | quote }}
        legendFormat: {{ `"{{pod}}"` }}

  - title: What needs attention
    type: table
    gridPos: { "x": 0, "y": 4, w: 12, h: 8 }
    transformations:
      - id: organize
        options:
          excludeByName: { Time: true, scheduler: true, Value: true }
          indexByName: { namespace: 0, scheduledjob: 1, problem: 2 }
    targets:
      - { refId: A, instant: true, format: table, expr: {{ quote $attention }} }
  - title: What is owed
    description: Failures included, and suspended jobs too. scheduledjobs catch-up runs it.
    type: table
    gridPos: { "x": 12, "y": 4, w: 12, h: 8 }
    transformations:
      - id: organize
        options:
          excludeByName: { Time: true, scheduler: true }
          renameByName: { Value: runs }
    targets:
      - { refId: A, instant: true, format: table, expr: {{ printf "sort_desc(%s)" $gauge.owed_runs | quote }} }

  {{- range $index, $panel := list (list "Start delay" "start_delay_seconds") (list "Duration" "run_duration_seconds") }}
  - title: {{ first $panel }}
    type: timeseries
    gridPos: { "x": {{ mul $index 12 }}, "y": 12, w: 12, h: 8 }
    fieldConfig:
      defaults: { unit: s, custom: { showPoints: always } }
    targets:
      {{- range $percent := list 50 95 }}
      - refId: p{{ $percent }}
        expr: {{ printf "histogram_quantile(0.%d, sum by (le, mode) (rate(scheduledjobs_%s_bucket%s[$__rate_interval])))" $percent (last $panel) $selector | quote }}
        legendFormat: {{ printf "{{mode}}, %dth percentile" $percent | quote }}
      {{- end }}
  {{- end }}
