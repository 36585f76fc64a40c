# An autoscaling Ray cluster for the KubeRay operator. Push the two images to your registry, name them below, and:
#   kubectl create secret generic posesweep --from-env-file=FILE
#   kubectl apply -f docker/kuberay.yaml
#   kubectl port-forward service/posesweep-head-svc 8265
# FILE sets RAY_AUTH_TOKEN, POSESWEEP_LEDGER, POSESWEEP_STORAGE, MLFLOW_TRACKING_URI and the AWS_* keys of the storage.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: posesweep-workspace
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: posesweep
spec:
  rayVersion: 2.61.0
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    envFrom: &secrets
      - secretRef: {name: posesweep}
  headGroupSpec:
    # No CPUs: trials run on the workers, and leave the head to the drivers. Keep it off pre-emptible nodes.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        securityContext: &non-root {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        containers:
          - name: head
            image: posesweep:0.2.0-cpu
            envFrom: *secrets
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              limits: {cpu: "4", memory: 16Gi}
            volumeMounts:
              - {name: workspace, mountPath: /workspace}
        volumes:
          - name: workspace
            persistentVolumeClaim: {claimName: posesweep-workspace}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext: *non-root
          containers:
            - name: worker
              image: posesweep:0.2.0-cuda
              envFrom: *secrets
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
          volumes:
            - name: scratch
              emptyDir: {}
