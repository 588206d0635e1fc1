services:
  reticent:
    build: .
    # Saved models are readable by their owner alone. `make up` passes yours.
    user: "${RETICENT_UID:-1000}:${RETICENT_GID:-1000}"
    ports:
      - "127.0.0.1:${RETICENT_PORT:-8000}:8000"
    environment:
      RETICENT_WORKERS: "${RETICENT_WORKERS:-1}"
    volumes:
      - ./models:/models:ro
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    restart: unless-stopped
