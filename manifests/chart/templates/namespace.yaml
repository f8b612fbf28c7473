{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "nodeshare.clusterMetadata" (list $ (quote .Release.Namespace)) }}
    pod-security.kubernetes.io/enforce: {{ .Values.hostNetwork | ternary "privileged" "restricted" }}
    pod-security.kubernetes.io/warn: {{ .Values.hostNetwork | ternary "privileged" "restricted" }}
{{- end }}
