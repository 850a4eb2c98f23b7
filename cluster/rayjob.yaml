# KubeRay: a GPU head, and CPU workers that scale. Fill in the values marked CHANGE.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: agogo
spec:
  entrypoint: >-
    python -m agogo_dist.launch game=go9_gpu selfplay.workers=32 run.total_minutes=600
    cluster.max_cpus=136 run.dir=runs/go9 run.mirror=s3://CHANGE/agogo/go9
  backoffLimit: 10 # if the head is lost, a new cluster resumes from the mirror for the time left
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: { disable-usage-stats: "true" }
      template:
        spec:
          securityContext: &user { runAsNonRoot: true, runAsUser: 1000 }
          containers:
            - name: head
              image: CHANGE/agogo-dist:cuda
              env:
                - { name: RAY_JOB_STOP_WAIT_TIME_S, value: "120" } # to save after `ray job stop`
              envFrom:
                - secretRef: { name: agogo-mirror, optional: true } # the bucket's credentials
              resources:
                limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: "1" }
    workerGroupSpecs:
      - groupName: selfplay
        replicas: 1
        minReplicas: 1
        maxReplicas: 16 # cluster.max_cpus is the head's CPUs plus those of all replicas
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: worker
                image: CHANGE/agogo-dist:cpu
                resources:
                  limits: { cpu: "8", memory: 16Gi }
