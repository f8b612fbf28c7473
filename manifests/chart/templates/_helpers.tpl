{{- define "nodeshare.labels" -}}
app.kubernetes.io/name: nodeshare
{{- end }}

{{/* The metadata of a cluster-scoped object: (list $ NAME). */}}
{{- define "nodeshare.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "nodeshare.labels" . | nindent 4 }}
{{- end }}

{{/* The metadata of an object in our namespace: (list $ NAME). Lines indented by four add labels. */}}
{{- define "nodeshare.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "nodeshare.labels" . | nindent 4 }}
{{- end }}

{{/* Binds the Role or ClusterRole of that name to our ServiceAccount: (list $ NAME KIND). */}}
{{- define "nodeshare.binding" -}}
{{- $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "nodeshare.metadata" "nodeshare.clusterMetadata") . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: nodeshare
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "nodeshare.webhookPort" -}}
{{ .Values.ports.webhook | default (.Values.hostNetwork | ternary 10271 10250) }}
{{- end }}

{{- define "nodeshare.metricsPort" -}}
{{ .Values.ports.metrics | default (.Values.hostNetwork | ternary 10272 8080) }}
{{- end }}
