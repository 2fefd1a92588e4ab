{{/* Takes the root context, and fills in the defaults that values.yaml cannot. Call it before copying the values. */}}
{{- define "scheduledjobs.fillDefaults" -}}
{{- /* With --reuse-values, Helm keeps the defaults of the chart that was first installed, through every upgrade. So each default added since 0.1.0 stands here too. */ -}}
{{- if not (hasKey .Values "shareProcessNamespace") }}{{ $_ := set .Values "shareProcessNamespace" true }}{{ end -}}
{{- $_ := set .Values "archive" (merge (.Values.archive | default dict) (dict "secretKey" "url" "retention" "400d")) -}}
{{- $defaults := dict "runAsNonRoot" true "runAsUser" 1000 "runAsGroup" 1000 "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $given := .Values.podSecurityContext -}}
{{- if not (hasKey .Values "podSecurityContext") -}}
{{- $_ := set .Values "podSecurityContext" $defaults -}}
{{- else if kindIs "map" $given -}}
{{- /* Helm 4.2 drops the nulls in a parent chart's values, so that `runAsUser: null` arrives as an empty map. */ -}}
{{- if and (empty $given) (not .Chart.IsRoot) (semverCompare ">=4.2.0-0" .Capabilities.HelmVersion.Version) -}}
{{- $_ := set (set $given "runAsUser" false) "runAsGroup" false -}}
{{- end -}}
{{- range $key, $value := $defaults }}{{ if not (hasKey $given $key) }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "scheduledjobs.graceSeconds" -}}
{{- $grace := ternary .grace (.grace | int | toString) (kindIs "string" .grace) -}}
{{- $units := dict "d" 86400 "h" 3600 "m" 60 "s" 1 "" 1 -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[dhms]?" $grace -1 -}}
{{- $seconds = add $seconds (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[dhms]" .))) -}}
{{- end -}}
{{- $seconds -}}
{{- end }}

{{- define "scheduledjobs.image" -}}
{{- required "image.repository is required: your app's image, with the scheduledjobs package in it" .repository -}}
{{- $tag := ternary .tag (.tag | int64 | toString) (kindIs "string" (.tag | default "")) -}}
{{- if not (or $tag .digest) }}{{ fail "image.tag or image.digest is required" }}{{ end -}}
{{- with $tag }}:{{ . }}{{ end -}}
{{- with .digest }}@{{ . }}{{ end -}}
{{- end }}

{{/* Kubernetes expands $(NAME) in a command and its arguments, and reads $$ as $. */}}
{{- define "scheduledjobs.literalList" -}}
{{- toJson . | replace "$" "$$" -}}
{{- end }}

{{/* Takes values: what starts the scheduledjobs command unless `command` is set, as a JSON list. */}}
{{- define "scheduledjobs.installed" -}}
{{- list "node" (printf "%s/node_modules/scheduledjobs/dist/cli/main.js" .app | clean) | toJson -}}
{{- end }}

{{/* Takes the chart's variables and the user's, and gives both as a JSON list. Helm 4 refuses a name that is there twice, so the user's wins. */}}
{{- define "scheduledjobs.env" -}}
{{- $given := last . | default list -}}
{{- $names := list -}}
{{- range $given }}{{ $names = append $names .name }}{{ end -}}
{{- $own := list -}}
{{- range first . }}{{ if not (has .name $names) }}{{ $own = append $own . }}{{ end }}{{ end -}}
{{- concat $own $given | default list | toJson -}}
{{- end }}

{{/* Takes values, name, args and optionally env: the container that runs the scheduledjobs command, or else what `own` says. */}}
{{- define "scheduledjobs.container" -}}
{{- $values := .values -}}
{{- $installed := include "scheduledjobs.installed" $values | fromJsonArray -}}
{{- $args := concat .args (list "--app" $values.app) -}}
{{- range ternary $values.import (list $values.import) (kindIs "slice" $values.import) | compact }}{{ $args = concat $args (list "--import" .) }}{{ end -}}
name: {{ .name }}
image: {{ include "scheduledjobs.image" $values.image | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
{{- if .own }}
{{ toYaml .own }}
{{- else if $values.useEntrypoint }}
args: {{ include "scheduledjobs.literalList" (concat ($values.command | default $installed) $args) }}
{{- else }}
command: {{ include "scheduledjobs.literalList" ($values.command | default $installed) }}
args: {{ include "scheduledjobs.literalList" $args }}
{{- end }}
{{- with include "scheduledjobs.env" (list .env $values.env) | fromJsonArray }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "envFrom" "volumeMounts" "resources" "securityContext" }}
{{- with get $values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes values: what every Pod's spec has besides its main container and its ServiceAccount. */}}
{{- define "scheduledjobs.podSpec" -}}
{{- $first := list -}}
{{- $secured := dict "securityContext" (.securityContext | default dict) -}}
{{- range .sidecars }}{{ $first = append $first (set (deepCopy .) "restartPolicy" "Always") }}{{ end -}}
{{- range .initContainers }}{{ $first = append $first (deepCopy .) }}{{ end -}}
{{- range $first }}{{ if not .securityContext }}{{ $_ := merge . $secured }}{{ end }}{{ end -}}
terminationGracePeriodSeconds: {{ add (include "scheduledjobs.graceSeconds" .) 5 }}
{{- $fields := pick . "imagePullSecrets" "volumes" "nodeSelector" "affinity" "tolerations" "priorityClassName" "shareProcessNamespace" -}}
{{- $security := dict -}}
{{- range $key, $value := .podSecurityContext -}}
{{- $isLeftOut := or (kindIs "invalid" $value) (and (has $key (list "runAsUser" "runAsGroup")) (kindIs "bool" $value)) -}}
{{- if not $isLeftOut }}{{ $_ := set $security $key $value }}{{ end -}}
{{- end -}}
{{- $_ := set (set $fields "initContainers" $first) "securityContext" $security -}}
{{- range $field, $value := $fields }}
{{- with $value }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes values. Job and hook Pods must not carry the labels that select the scheduler's. */}}
{{- define "scheduledjobs.podMetadata" -}}
{{- range list "app.kubernetes.io/name" "app.kubernetes.io/instance" -}}
{{- if hasKey ($.podLabels | default dict) . }}{{ fail (printf "podLabels cannot set %s: it selects the scheduler's Pods" .) }}{{ end -}}
{{- end -}}
{{- dict "labels" (.podLabels | default dict) "annotations" (.podAnnotations | default dict) | toYaml -}}
{{- end }}

{{/* Takes values: the arguments that name the default zone, as a JSON list. */}}
{{- define "scheduledjobs.timezoneArgs" -}}
{{- ternary (list "--timezone" .timezone) list (not (empty .timezone)) | toJson -}}
{{- end }}
