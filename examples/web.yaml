# Three replicas behind the node's port 30080. Opening the port needs root.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: NodePort
  selector: { app: web }
  ports:
    - { port: 80, targetPort: http, nodePort: 30080 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              mkdir -p /www
              echo "version 1 on $HOSTNAME" >/www/index.html
              trap exit TERM
              httpd -f -p 8080 -h /www &
              wait
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { port: http }
            initialDelaySeconds: 0
            periodSeconds: 1
