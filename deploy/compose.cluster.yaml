# Backtests and peer studies on Dask workers.
# docker compose -f deploy/compose.yaml -f deploy/compose.cluster.yaml up --build --scale worker=4
#
# Whoever can reach the scheduler or a worker can run code there. They publish no port, and their
# network has no route to the outside.
x-dask: &dask
  build:
    context: ..
    target: cpu
  networks: [cluster]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local
  init: true
  restart: unless-stopped

services:
  lookalike:
    environment:
      - LOOKALIKE_SCHEDULER=tcp://scheduler:8786
    networks: [default, cluster]
    depends_on: [scheduler]

  scheduler:
    <<: *dask
    entrypoint: [dask, scheduler]
    command: [--host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    healthcheck:
      disable: true

  # One Dask thread each, because a chunk uses all of the container's CPUs by itself.
  worker:
    <<: *dask
    entrypoint: [dask, worker]
    command:
      - tcp://scheduler:8786
      - --nthreads=1
      - --no-nanny
      - --memory-limit=0
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
    environment:
      - LOOKALIKE_THREADS
    healthcheck:
      disable: true
    depends_on: [scheduler]
    deploy:
      replicas: 2

networks:
  cluster:
    internal: true
