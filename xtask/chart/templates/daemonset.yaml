apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "pinwatch.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pinwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pinwatch.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "pinwatch.config" . | sha256sum }}
    spec:
      hostPID: true
      # Pods are named from the node's own files, so pinwatch never calls the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: pinwatch
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - daemon
            - --metrics-listen=[$(POD_IP)]:{{ .Values.metrics.port }}
            {{- if .Values.grpc.enabled }}
            - --listen=[$(POD_IP)]:{{ .Values.grpc.port }}
            - --tls-cert=/etc/pinwatch-tls/tls.crt
            - --tls-key=/etc/pinwatch-tls/tls.key
            - --tls-client-ca=/etc/pinwatch-tls/ca.crt
            {{- end }}
          env:
            - name: PINWATCH_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- if .Values.grpc.enabled }}
            - {name: grpc, containerPort: {{ .Values.grpc.port }}}
            {{- end }}
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ concat (list "BPF" "PERFMON" "SYS_PTRACE" "DAC_READ_SEARCH") .Values.extraCapabilities | toJson }}
            seccompProfile: {type: RuntimeDefault}
            # The default profiles forbid reading a process outside the container.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          resources: {{ toJson .Values.resources }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/pinwatch, readOnly: true}
            - {name: socket, mountPath: /run/pinwatch}
            - {name: history, mountPath: /var/lib/pinwatch}
            {{- if .Values.grpc.enabled }}
            - {name: tls, mountPath: /etc/pinwatch-tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: history
          hostPath: {path: {{ .Values.historyPath | quote }}, type: DirectoryOrCreate}
        {{- if .Values.grpc.enabled }}
        - name: tls
          secret:
            secretName: {{ required "gRPC on TCP needs mutual TLS; set grpc.tlsSecret" .Values.grpc.tlsSecret }}
            defaultMode: 0400
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
