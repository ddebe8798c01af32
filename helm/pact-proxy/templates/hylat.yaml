{{- if .Values.hylat.enabled }}
{{- $hylat := list . "hylat" }}
{{- $values := .Values.hylat }}
{{- $resources := deepCopy $values.resources }}
{{- if $values.gpu.count }}
{{- $gpu := dict $values.gpu.resource $values.gpu.count }}
{{- $resources = merge $resources (dict "requests" $gpu "limits" $gpu) }}
{{- end }}
{{ include "pact.privateService" (list . "hylat" 8100) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pact.metadata" $hylat | nindent 2 }}
spec:
  replicas: 1
  progressDeadlineSeconds: {{ add $values.startupSeconds 600 }}
  # The old pod holds the GPU and the cache's volume.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "pact.selector" $hylat | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pact.labels" $hylat | nindent 8 }}
    spec:
      {{- include "pact.pod" (list . $values) | nindent 6 }}
      {{- with $values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      terminationGracePeriodSeconds: 120
      containers:
        - name: hylat
          {{- include "pact.container" (list . $values.image) | nindent 10 }}
          command: [hylat-bridge, serve]
          args: [--adapter, {{ print "/adapter/" $values.adapter.path | clean | quote }}, --host, 0.0.0.0, --port, "8100"]
          ports:
            - name: http
              containerPort: 8100
          {{- include "pact.envFrom" $values.envSecrets | nindent 10 }}
          env:
            {{- include "pact.secretEnv" (list . "HYLAT_TOKEN" "hylat-token") | nindent 12 }}
            {{- include "pact.env" (merge (dict) $values.env (dict "HF_HOME" "/cache" "HOME" "/tmp")) | indent 12 }}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div (add $values.startupSeconds 9) 10 }}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - {name: adapter, mountPath: /adapter, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: adapter
          persistentVolumeClaim:
            claimName: {{ quote $values.adapter.claim }}
            readOnly: true
        - name: cache
          persistentVolumeClaim:
            claimName: {{ $values.modelCache.existingClaim | default (print (include "pact.name" .) "-hylat") | quote }}
        - {name: tmp, emptyDir: {}}
{{- if not $values.modelCache.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "pact.metadata" $hylat | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.modelCache.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $values.modelCache.size }}
{{- end }}
{{- end }}
