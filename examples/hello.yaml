# A small web server. `npm start` runs it; so does `podwright sync examples/hello.yaml`.
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  containers:
    - name: web
      image: busybox:1.37
      command:
        - sh
        - -c
        - |
          trap 'exit 0' TERM
          mkdir -p /www
          echo "Hello from podwright" > /www/index.html
          httpd -f -p 8080 -h /www &
          echo "Serving on port 8080"
          wait
      ports:
        - containerPort: 8080
      readinessProbe:
        httpGet:
          path: /
          port: 8080
        initialDelaySeconds: 0
        periodSeconds: 2
