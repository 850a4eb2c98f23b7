# A head that trains, and workers that join it. No port is published. See docs/cluster.md.
x-node: &node
  image: agogo-dist:cpu
  build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
  init: true
  shm_size: 2gb
  cpus: ${NODE_CPUS:-2}
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}

services:
  head:
    <<: *node
    command:
      - bash
      - -c
      - >-
        ray start --head --port=6379 --include-dashboard=false &&
        exec python -m agogo_dist.launch run.dir=runs/compose ${OVERRIDES:-game=connect4}
    stop_grace_period: 1m # to save, and to gate the last candidate
    volumes: [runs:/home/agogo/runs]
  worker:
    <<: *node
    command: [ray, start, --address=head:6379, --block]
    depends_on: [head]
    restart: on-failure
    deploy: { replicas: 2 }

volumes:
  runs:
