# Postgres, a server and a worker. docs/operations.md says how to start them.

x-conceptloop: &conceptloop
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    postgres:
      condition: service_healthy
  volumes:
    - storage:/storage
    - downloads:/home/conceptloop/.cache
  environment:
    CONCEPTLOOP_DATABASE_URL: postgresql://conceptloop@postgres:5432/conceptloop
    CONCEPTLOOP_STORAGE: /storage
    CONCEPTLOOP_PUBLIC_URL: ${CONCEPTLOOP_PUBLIC_URL:-http://localhost:8000}
    # Not in the URL, where some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    # The proxy whose X-Forwarded-For is believed.
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}

x-worker-health: &worker-health
  test: ["CMD", "conceptloop", "worker", "--check"]
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: conceptloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=conceptloop"]
      interval: 5s

  server:
    <<: *conceptloop
    command: ["serve", "--host", "0.0.0.0", "--port", "8000", "--no-worker"]
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8000
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *conceptloop
    command: ["worker", "--device", "cpu"]
    healthcheck: *worker-health

  gpu-worker:
    <<: *conceptloop
    profiles: [gpu]
    command: ["worker", "--device", "cuda"]
    healthcheck: *worker-health
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  database:
  storage:
  downloads:
