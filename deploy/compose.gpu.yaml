# A file of its own, because a service that reserves a GPU does not start on a host without one.
# docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --build
services:
  lookalike:
    image: lookalike:cuda
    build:
      target: cuda
    environment:
      - LOOKALIKE_DEVICE=cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
