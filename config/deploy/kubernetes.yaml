# UNTESTED: this manifest has never been applied to a cluster. See docs/deployment.md.
#
# It needs an image of your own with a bundle's bin/ on PATH, NVIDIA's device plugin, and the key:
#   cudacluster keygen key && kubectl create secret generic cudacluster-key --from-file=key
apiVersion: v1
kind: Service
metadata:
  name: cudacluster-scheduler
spec:
  clusterIP: None
  selector: {app: cudacluster, role: scheduler}
  ports:
    - {name: scheduler, port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cudacluster-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: cudacluster, role: scheduler}
  template:
    metadata:
      labels: {app: cudacluster, role: scheduler}
    spec:
      # The service's variables, such as CUDACLUSTER_SCHEDULER_PORT, would be read as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: registry.example.com/cudacluster:0.1.0
          command: [cudacluster-scheduler, --n-workers, "0", --host, $(POD_IP)]
          env:
            - {name: CUDACLUSTER_KEY_FILE, value: /etc/cudacluster/key}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: scheduler, containerPort: 8786}
          resources:
            requests: {cpu: "2"}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: key, mountPath: /etc/cudacluster, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: cudacluster-key, defaultMode: 0400}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cudacluster-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: cudacluster, role: worker}
  template:
    metadata:
      labels: {app: cudacluster, role: worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120 # for moving objects away
      containers:
        - name: worker
          image: registry.example.com/cudacluster:0.1.0
          command: [cudacluster-worker, cudacluster-scheduler, --device, cuda]
          env:
            - {name: CUDACLUSTER_KEY_FILE, value: /etc/cudacluster/key}
            - {name: CUDACLUSTER_LOCAL_DIRECTORY, value: /spill}
          resources:
            requests: {cpu: "4"}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: key, mountPath: /etc/cudacluster, readOnly: true}
            - {name: spill, mountPath: /spill}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: key
          secret: {secretName: cudacluster-key, defaultMode: 0400}
        - name: spill
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory}
---
# UCX neither authenticates nor encrypts. Give clients' pods the label `app: cudacluster` too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cudacluster
spec:
  podSelector:
    matchLabels: {app: cudacluster}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: cudacluster}
