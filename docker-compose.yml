x-reticent: &reticent
  build: .
  # Saved models are readable by their owner alone. `make up` passes yours.
  user: "${RETICENT_UID:-1000}:${RETICENT_GID:-1000}"
  environment:
    RETICENT_WORKERS: "${RETICENT_WORKERS:-1}"
    RETICENT_RECORDS: "${RETICENT_RECORDS:-/records/records.db}"
    # The port is published on the host's loopback alone. Once a key exists, it is required.
    RETICENT_ALLOW_UNAUTHENTICATED: "true"
    RETICENT_ALLOWED_HOSTS: reticent
    RETICENT_RETENTION: "${RETICENT_RETENTION:-}"
  depends_on:
    postgres:
      condition: service_healthy
      required: false
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true

services:
  reticent:
    <<: *reticent
    ports:
      - "127.0.0.1:${RETICENT_PORT:-8000}:8000"
    volumes:
      - ./models:/models:ro
      - records:/records
    stop_grace_period: 65s
    restart: unless-stopped

  # For commands that write models: docker compose run --rm tools rollback /models/mci
  tools:
    <<: *reticent
    profiles: [tools]
    entrypoint: [reticent]
    healthcheck:
      disable: true
    volumes:
      - ./models:/models
      - records:/records

  postgres:
    profiles: [postgres]
    image: postgres:17
    environment:
      POSTGRES_USER: reticent
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:-}"
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reticent]
      interval: 3s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

volumes:
  records:
  postgres:
