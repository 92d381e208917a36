# docker compose -f deploy/compose.yaml up --build
# Without LOOKALIKE_API_KEY the server makes a key. To read it:
# docker compose -f deploy/compose.yaml exec lookalike cat /data/api-key
name: lookalike

services:
  lookalike:
    image: lookalike:cpu
    build:
      context: ..
      target: cpu
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      - LOOKALIKE_API_KEY
      - LOOKALIKE_READ_KEY
      - LOOKALIKE_THREADS
      - LOOKALIKE_MEMORY_BYTES
    volumes:
      - data:/data
      - cache:/cache
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local  # rotates, unlike Docker's default
    restart: unless-stopped
    stop_grace_period: 40s

volumes:
  data:
  cache:
