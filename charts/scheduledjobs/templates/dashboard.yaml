{{- include "scheduledjobs.fillDefaults" . -}}
{{- if (.Values.dashboard).enabled -}}
{{- $dashboard := .Values.dashboard -}}
{{- $name := printf "%s-dashboard" (include "scheduledjobs.fullname" . | trunc 53 | trimSuffix "-") -}}
{{- $leaseRole := printf "%s-lease" (include "scheduledjobs.fullname" .) -}}
{{- $selector := dict "app.kubernetes.io/name" "scheduledjobs-dashboard" "app.kubernetes.io/instance" .Release.Name -}}
{{- $metadata := include "scheduledjobs.metadata" (list . $name) | fromYaml -}}
{{- $_ := set $metadata "labels" (merge (deepCopy $selector) $metadata.labels) -}}

{{- $proxy := deepCopy ($dashboard.proxy | default dict) -}}
{{- $port := $proxy.port | default (get (first ($proxy.ports | default (list dict))) "containerPort") -}}
{{- if not (and $proxy.image $port) -}}
{{- fail "dashboard.proxy needs an image and a port: the dashboard has no login of its own, and trusts the user that its proxy names" -}}
{{- end -}}
{{- if eq (int $port) 9465 }}{{ fail "dashboard.proxy.port cannot be 9465, where the dashboard itself listens" }}{{ end -}}
{{- $defaults := dict "name" "proxy" "securityContext" .Values.securityContext "ports" (list (dict "name" "http" "containerPort" (int $port))) "readinessProbe" (dict "tcpSocket" (dict "port" (int $port)) "periodSeconds" 2) -}}
{{- range $key, $value := $defaults }}{{ if not (hasKey $proxy $key) }}{{ $_ := set $proxy $key $value }}{{ end }}{{ end -}}

{{- $args := list "dashboard" "--port" "9465" "--scheduler" (include "scheduledjobs.scheduler" .) -}}
{{- $args = concat $args (list "--url" (required "dashboard.url is required: the address that people open" $dashboard.url)) -}}
{{- $args = concat $args (list "--user-header" (required "dashboard.userHeader is required: the header in which the proxy names the user" $dashboard.userHeader)) -}}
{{- $optional := dict "--groups-header" $dashboard.groupsHeader "--user-prefix" $dashboard.userPrefix "--groups-prefix" $dashboard.groupsPrefix "--namespaces" (join "," .Values.namespaces) -}}
{{- range $flag, $value := $optional }}{{ if $value }}{{ $args = concat $args (list $flag $value) }}{{ end }}{{ end -}}

{{- /* Only what says where a Pod may run. None of the app's env, volumes, annotations or labels, which may carry its identity. */ -}}
{{- $pod := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "podSecurityContext" -}}
{{- $account := list
  (dict "serviceAccountToken" (dict "path" "token"))
  (dict "configMap" (dict "name" "kube-root-ca.crt"))
  (dict "downwardAPI" (dict "items" (list (dict "path" "namespace" "fieldRef" (dict "fieldPath" "metadata.namespace"))))) -}}
{{- $_ := set $pod "volumes" (append ($dashboard.volumes | default list) (dict "name" "scheduledjobs-account" "projected" (dict "sources" $account))) -}}
{{- $_ := set $pod "grace" 10 -}}
{{- $_ := set (set $pod "sidecars" $dashboard.sidecars) "securityContext" .Values.securityContext -}}
{{- $env := list -}}
{{- with $dashboard.archiveSecretName | default .Values.archive.secretName -}}
{{- $secret := dict "name" . "key" $.Values.archive.secretKey -}}
{{- $env = list (dict "name" "SCHEDULEDJOBS_ARCHIVE_URL" "valueFrom" (dict "secretKeyRef" $secret)) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $selector | nindent 8 }}
      annotations:
        {{- $dashboard.podAnnotations | default dict | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name | quote }}
      # The proxy gets no token.
      automountServiceAccountToken: false
      {{- include "scheduledjobs.podSpec" $pod | nindent 6 }}
      containers:
        - name: dashboard
          image: {{ include "scheduledjobs.image" .Values.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: {{ include "scheduledjobs.literalList" (.Values.command | default (include "scheduledjobs.installed" .Values | fromJsonArray)) }}
          args: {{ include "scheduledjobs.literalList" $args }}
          {{- with include "scheduledjobs.env" (list $env $dashboard.env) | fromJsonArray }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - name: scheduledjobs-account
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            {{- with $dashboard.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources: {{ $dashboard.resources | default (dict "requests" (dict "cpu" "50m" "memory" "128Mi")) | toJson }}
          securityContext: {{ .Values.securityContext | default dict | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
        - {{ omit $proxy "port" | toYaml | indent 10 | trim }}
---
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
    - name: http
      port: 80
      targetPort: {{ int $port }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
  {{- with $dashboard.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
{{ include "scheduledjobs.grant" (dict "root" . "name" "dashboard" "account" $name "rules" (include "scheduledjobs.dashboardRules" .)) }}
---
# So that the page can tell whether the scheduler has a leader.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scheduledjobs.metadata" (list . $leaseRole) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "scheduledjobs.schedulerName" . }}]
    verbs: [get]
---
{{ include "scheduledjobs.roleBinding" (list . $leaseRole $name) }}
{{- end }}
{{- end }}
