{{- if .Values.hylat.enabled }}
{{- $args := list "--adapter" (print "/adapter/" .Values.hylat.adapter.path | clean) }}
{{- include "pact.modelServer" (dict "root" . "name" "hylat" "port" 8100 "command" (list "hylat-bridge" "serve") "args" $args "tokenVariable" "HYLAT_TOKEN" "env" (dict)) }}
{{- end }}
