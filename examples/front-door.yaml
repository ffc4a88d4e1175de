# nginx on the node's ports 80 and 443, in front of three replicas of an app. It needs root.
#
# First give it a certificate. This one is self-signed:
#
#   openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt
#   printf '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "front-tls"}, "type": "kubernetes.io/tls",
#     "data": {"tls.crt": "%s", "tls.key": "%s"}}' "$(base64 -w0 tls.crt)" "$(base64 -w0 tls.key)" | sudo podwright sync -
#
# Then:
#
#   sudo podwright sync examples/front-door.yaml
#   curl --insecure https://localhost/
apiVersion: v1
kind: Service
metadata:
  name: front
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  selector: { app: front }
  ports:
    - { name: http, port: 80 }
    - { name: https, port: 443 }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: front
data:
  nginx.conf: |
    daemon off;
    error_log stderr;
    events {}
    http {
      access_log off;
      server {
        listen 80;
        listen 443 ssl;
        ssl_certificate /etc/tls/tls.crt;
        ssl_certificate_key /etc/tls/tls.key;
        location / {
          # The Service's address never changes, so nginx needs no resolver and no reload.
          proxy_pass http://web;
          proxy_set_header Host $host;
          proxy_set_header X-Forwarded-For $remote_addr;
          proxy_set_header X-Forwarded-Proto $scheme;
        }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  selector:
    matchLabels: { app: front }
  template:
    metadata:
      labels: { app: front }
    spec:
      containers:
        - name: nginx
          image: nginx:1.27-alpine
          command: [nginx, -c, /etc/front/nginx.conf]
          readinessProbe:
            tcpSocket: { port: 443 }
            initialDelaySeconds: 0
            periodSeconds: 1
          volumeMounts:
            - { name: config, mountPath: /etc/front }
            - { name: tls, mountPath: /etc/tls }
      volumes:
        - name: config
          configMap: { name: front }
        - name: tls
          secret: { secretName: front-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: { app: web }
  ports:
    - { port: 80, targetPort: http }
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
