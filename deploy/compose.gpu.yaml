# A file of its own, because a service that reserves a GPU does not start on a host without one.
# docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --build
# With a driver older than 580, set CUDA=12.
services:
  lookalike:
    image: lookalike:cuda
    build:
      target: cuda
      args:
        CUDA: ${CUDA:-13}
    environment:
      - LOOKALIKE_DEVICE=cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
