# nginx on the node's ports 80 and 443, in front of the Service `web`, such as that of web.yaml. It needs root, and a
# certificate in the Secret `front-tls`: docs/guide.md makes one.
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
