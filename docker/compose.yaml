# docker/make-env && docker compose -f docker/compose.yaml up --build --wait --scale worker=2
# Add `--profile gpu` for a worker that has the machine's GPUs.
name: posesweep

x-image: &image
  image: posesweep:0.2.0-cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  init: true

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run docker/make-env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run docker/make-env}

x-s3: &s3
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://objects:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-node-environment: &node-environment
  <<: *s3
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run docker/make-env}

x-worker: &worker
  <<: *image
  command: [ray, start, --block, --address=head:6379]
  environment: *node-environment
  shm_size: 2gb
  restart: unless-stopped
  depends_on:
    head: {condition: service_healthy}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:52365/api/local_raylet_healthz"]
    interval: 15s
    start_period: 60s

services:
  postgres:
    image: postgres:15.18-bookworm
    command: [postgres, -c, port=5432, -c, listen_addresses=0.0.0.0]
    environment:
      POSTGRES_USER: posesweep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, posesweep, -d, ledger]
      interval: 5s
      start_period: 30s

  objects:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    # Only the S3 gateway checks keys, so the other servers stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.port=9333
      - -master.volumeSizeLimitMB=1024
      - -volume.port=8080
      - -volume.max=0
      - -filer.port=8888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["objects:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  bucket:
    <<: *image
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket="posesweep")
    environment: *s3
    depends_on:
      objects: {condition: service_healthy}

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --artifacts-destination=s3://posesweep/_artifacts
      # This list replaces MLflow's own, so it names localhost too.
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://posesweep:${POSTGRES_PASSWORD}@postgres:5432/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:5000/health"]
      interval: 10s
      start_period: 90s

  head:
    <<: *image
    # No CPUs: trials run on the workers, and leave the head to the drivers.
    command: [ray, start, --block, --head, --num-cpus=0, --port=6379, --dashboard-host=0.0.0.0, --dashboard-port=8265]
    environment:
      <<: *node-environment
      POSESWEEP_LEDGER: postgresql://posesweep:${POSTGRES_PASSWORD}@postgres:5432/ledger
      POSESWEEP_STORAGE: s3://posesweep
      MLFLOW_TRACKING_URI: http://mlflow:5000
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["workspace:/workspace"]
    shm_size: 2gb
    restart: unless-stopped
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8265/api/gcs_healthz"]
      interval: 10s
      start_period: 60s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: posesweep:0.2.0-cuda
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  postgres:
  objects:
  workspace:
