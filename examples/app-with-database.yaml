# An app that finds its database by the name of a Service.
#
#   podwright sync examples/app-with-database.yaml
#   podwright logs app -f
#   podwright status --services
#   podwright sync --delete examples/app-with-database.yaml    # the count is kept; add --volumes to drop it
apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  password: change-me
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Mi
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector:
    app: db
  ports:
    - port: 6379
---
apiVersion: v1
kind: Pod
metadata:
  name: db
  labels:
    app: db
spec:
  securityContext:
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
  containers:
    - name: redis
      image: redis:7-alpine
      command: [redis-server, --dir, /data, --appendonly, "yes", --requirepass, $(PASSWORD)]
      env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: { name: db, key: password }
      readinessProbe:
        tcpSocket: { port: 6379 }
        initialDelaySeconds: 0
        periodSeconds: 1
      volumeMounts:
        - { name: data, mountPath: /data }
  volumes:
    - name: data
      persistentVolumeClaim: { claimName: db }
---
# Edit the label while `podwright run` follows this file: the app shows it without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  label: Visits so far
---
apiVersion: v1
kind: Pod
metadata:
  name: app
spec:
  containers:
    - name: counter
      image: redis:7-alpine
      command:
        - sh
        - -c
        - |
          trap 'exit 0' TERM
          while :; do
            count=$(redis-cli -h db incr visits) && echo "$(cat /settings/label): $count"
            sleep 1 & wait $!
          done
      env:
        - name: REDISCLI_AUTH
          valueFrom:
            secretKeyRef: { name: db, key: password }
      volumeMounts:
        - { name: settings, mountPath: /settings }
  volumes:
    - name: settings
      configMap: { name: app }
