{{- /* A Prometheus rules file. src/api/health.ts says what failing, behind, blocked, overdue and missed mean. */ -}}
{{- $job := "{{ $labels.scheduledjob }}" -}}
{{- $namespace := .Release.Namespace -}}
{{- $itsNamespace := ternary $namespace "{{ $labels.namespace }}" (empty .Values.namespaces) -}}
{{- $scheduler := include "scheduledjobs.scheduler" . -}}
groups:
  - name: scheduledjobs.{{ $namespace }}.{{ $scheduler }}
    rules:
      - alert: ScheduledJobFailing
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "failing") }} == 1
          unless
          {{ include "scheduledjobs.jobGauge" (list . "suspended") }} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} is failing.
          description: >-
            Read the error with `scheduledjobs history {{ $job }} -n {{ $itsNamespace }}`. Fix the cause, then run it again
            with `scheduledjobs replay {{ $job }} --failed -n {{ $itsNamespace }}`, or let it go with
            `scheduledjobs dismiss {{ $job }} -n {{ $itsNamespace }}`.

      - alert: ScheduledJobBehind
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "behind") }} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} owes runs that will not start by themselves.
          description: >-
            See which with `scheduledjobs catch-up {{ $job }} --dry-run -n {{ $itsNamespace }}`. Run them with
            `scheduledjobs catch-up {{ $job }} -n {{ $itsNamespace }}`, or let them go with
            `scheduledjobs dismiss {{ $job }} -n {{ $itsNamespace }}`.

      # A job at fault that is not suspended has an alert of its own.
      - alert: ScheduledJobBlocked
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "blocked_by_suspended") }} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} cannot run, because a job above it is suspended.
          description: >-
            `kubectl get scheduledjob {{ $job }} -n {{ $itsNamespace }}` names that job. The blocked days run when it is
            resumed with `--catch-up`. If the pause is meant to last, suspend this job too.

      - alert: ScheduledJobOverdue
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "overdue_seconds") }} > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} is overdue.
          description: >-
            See what holds it up with `kubectl describe scheduledjob {{ $job }} -n {{ $itsNamespace }}`. If a run is stuck,
            end it with `scheduledjobs cancel {{ $job }} -n {{ $itsNamespace }}`. If none is, look for API errors in the
            scheduler's log.

      # From a time in status, because a counter that is first scraped above zero shows no increase.
      - alert: ScheduledJobMissed
        expr: |-
          time() - {{ include "scheduledjobs.jobGauge" (list . "last_missed_timestamp_seconds") }} < 3600
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} has missed occurrences.
          description: >-
            See which, and why, with `scheduledjobs history {{ $job }} --status missed -o json -n {{ $itsNamespace }}`. If they are
            still wanted, run `scheduledjobs backfill {{ $job }} --from FIRST --to LAST -n {{ $itsNamespace }}`.

      # Longer than a rollout, during which the old leader cannot load a new job's handler.
      - alert: ScheduledJobNotReady
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "ready") }} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ScheduledJob {{ $itsNamespace }}/{{ $job }} is not ready, so it does not run.
          description: >-
            `kubectl get scheduledjob {{ $job }} -n {{ $itsNamespace }}` names the fault. Fix the spec, or deploy an image
            that has the handler.

      - alert: ScheduledJobRunsUnheard
        expr: |-
          {{ include "scheduledjobs.jobGauge" (list . "unheard_seconds") }} > 0
          or
          time() - {{ include "scheduledjobs.jobGauge" (list . "last_dropped_timestamp_seconds") }} < 3600
        labels:
          severity: warning
        annotations:
          summary: Runs of ScheduledJob {{ $itsNamespace }}/{{ $job }} are not reaching onRun or the archive.
          description: >-
            The scheduler's log has the error. The job goes on, and up to 100 ended runs wait in its status.outbox.
            Older ones are folded into a count, as status.dropped says, and only that log still has each.
            See both with `kubectl describe scheduledjob {{ $job }} -n {{ $itsNamespace }}`.

      # Not from `up`: a replica that a handler blocks answers no scrape, and that is fine while another leads.
      - alert: ScheduledJobsNoLeader
        expr: |-
          absent(scheduledjobs_leader{{ include "scheduledjobs.seriesSelector" . }} == 1)
        for: 3m
        labels:
          severity: critical
          namespace: {{ $namespace | quote }}
          scheduler: {{ $scheduler | quote }}
        annotations:
          summary: The scheduler {{ $namespace }}/{{ $scheduler }} has no leader, so none of its jobs start.
          description: >-
            Look at `kubectl logs deployment/{{ include "scheduledjobs.fullname" . }} -n {{ $namespace }}`. Its Pods may
            be down, cut off from the API server, blocked by a handler, or not scraped.
