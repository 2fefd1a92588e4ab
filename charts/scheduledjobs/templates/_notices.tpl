{{/*
Takes a copy of the values, and gives its Pod the notices and their Secrets as files. The list travels in an annotation,
so that a change of it restarts the Pod. A Secret that is missing stops no job: the check and the log name it.
*/}}
{{- define "scheduledjobs.mountNotices" -}}
{{- $names := list -}}
{{- $secrets := list -}}
{{- range .notices -}}
{{- if has .name $names }}{{ fail (printf "notices has two entries named %q" .name) }}{{ end -}}
{{- $names = append $names .name -}}
{{- if and (kindIs "string" .url) (ne .type "pagerduty") }}{{ fail (printf "the url of the notice %q is a secret: give { secretName, key }" .name) }}{{ end -}}
{{- $needed := ternary "routingKey" "url" (eq .type "pagerduty") -}}
{{- if not (get . $needed) }}{{ fail (printf "the notice %q needs %s: { secretName, key }" .name $needed) }}{{ end -}}
{{- range list .url .signingKey .routingKey | compact -}}
{{- if kindIs "map" . -}}
{{- $item := dict "key" .key "path" (printf "%s/%s" .secretName .key) -}}
{{- $secrets = append $secrets (dict "secret" (dict "name" .secretName "optional" true "items" (list $item))) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $field := dict "fieldPath" "metadata.annotations['scheduledjobs.dev/notices']" -}}
{{- $list := dict "downwardAPI" (dict "items" (list (dict "path" "_notices.json" "fieldRef" $field))) -}}
{{- $volume := dict "name" "scheduledjobs-notices" "projected" (dict "sources" (prepend (uniq $secrets) $list)) -}}
{{- $mount := dict "name" $volume.name "mountPath" "/etc/scheduledjobs-notices" "readOnly" true -}}
{{- $_ := set . "volumes" (append (.volumes | default list) $volume) -}}
{{- $_ := set . "volumeMounts" (append (.volumeMounts | default list) $mount) -}}
{{- $_ := set . "podAnnotations" (set (.podAnnotations | default dict) "scheduledjobs.dev/notices" (toJson .notices)) -}}
/etc/scheduledjobs-notices/_notices.json
{{- end }}
