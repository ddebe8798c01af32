{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "pact.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "pact.metadata" (list . "proxy") | nindent 2 }}
  annotations:
    # Like Redis's volume, it outlives an uninstall.
    helm.sh/resource-policy: keep
data:
  {{- /* All four always, so that turning a part on or rolling it back changes none. */}}
  {{- range $key, $prefix := dict "master-key" "sk-" "metrics-token" "" "redis-password" "" "hylat-token" "" }}
  {{ $key }}: {{ get $kept $key | default (print $prefix (randAlphaNum 40) | b64enc) | quote }}
  {{- end }}
{{- end }}
