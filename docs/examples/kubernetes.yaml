# Two replicas on PostgreSQL. It needs Kubernetes 1.30, and the secret that deployment.md makes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runwatch
spec:
  replicas: 2
  selector:
    matchLabels: {app: runwatch}
  template:
    metadata:
      labels: {app: runwatch}
    spec:
      automountServiceAccountToken: false
      # The Service below would otherwise add RUNWATCH_ variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # It migrates the database, and gives it the token without which a server listens only on
        # loopback. Nobody needs that token, so it is kept out of the log.
        - name: prepare
          image: &image registry.example/runwatch:latest
          command: ["sh", "-c", "runwatch token create first --allow read --if-missing >/dev/null"]
          envFrom: &database
            - secretRef: {name: runwatch}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: runwatch
          image: *image
          args: ["serve", "--metrics-listen", "0.0.0.0:9464"]
          envFrom: *database
          securityContext: *confined
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 5
            timeoutSeconds: 3
          # A restart does not bring a database back, so this asks only whether the port is open.
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            # The Service needs a moment to stop sending new connections here.
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: runwatch
spec:
  selector: {app: runwatch}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8080}
