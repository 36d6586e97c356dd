apiVersion: v1
kind: Secret
metadata:
  name: hcloud
stringData:
  token: {{ .Values.token | quote }}
  network: {{ .Values.network | quote }}
