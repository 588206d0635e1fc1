# docs/guides/deploying.md explains this file. Put your settings in a file .env beside it.
x-reticent: &reticent
  build: .
  # One name, so that building the server's image also builds that of the tools.
  image: ${COMPOSE_PROJECT_NAME}-reticent
  pull_policy: never
  # Saved models are readable by their owner alone. `make up` writes your ids into .env.
  user: "${RETICENT_UID:-1000}:${RETICENT_GID:-1000}"
  # A profile cannot change another service, so the database's password selects PostgreSQL.
  extends:
    file: deploy/compose.records.yml
    service: records${POSTGRES_PASSWORD+-in-postgres}
  env_file:
    - path: .env
      required: false
  environment:
    # These describe the inside of the container, whatever .env says of the host.
    RETICENT_HOST: 0.0.0.0
    RETICENT_PORT: "8000"
    RETICENT_MODELS: /models
    RETICENT_SECRETS: /secrets
    RETICENT_ALLOWED_HOSTS: "reticent,${RETICENT_ALLOWED_HOSTS:-}"
    # No key is needed on the host's loopback, until one exists. Naming another address ends that.
    RETICENT_ALLOW_UNAUTHENTICATED: "${RETICENT_ALLOW_UNAUTHENTICATED:-true}"
    RETICENT_REQUIRE_AUTH: "${RETICENT_REQUIRE_AUTH:-${RETICENT_PUBLISH_HOST:+true}}"
    # These may come from the shell too.
    RETICENT_ACCESS_RETENTION:
    RETICENT_KEEP_BACKUPS:
    RETICENT_OIDC:  # such as /config/oidc.toml, to let people sign in
    RETICENT_PRODUCTION:
    RETICENT_PUBLIC_URL:
    RETICENT_RETENTION:
    RETICENT_WORKERS:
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

# On an SELinux host, `z` labels Reticent's own folders so that the containers can share them.
# `${X:-a}${X:+b}` gives `a`, or else X and `b`, so a folder that you name keeps its labels.
services:
  reticent:
    <<: *reticent
    ports:
      - "${RETICENT_PUBLISH_HOST:-127.0.0.1}:${RETICENT_PORT:-8000}:8000"
    volumes:
      - ./models:/models:ro,z
      # Where the host's own commands keep them, so that a model may be trained on either side.
      - ${RETICENT_SECRETS:-~/.reticent-secrets:/secrets:ro,z}${RETICENT_SECRETS:+:/secrets:ro}
      - ./config:/config:ro,z
      - records:/records
    stop_grace_period: 65s
    restart: unless-stopped

  # For commands that write models or backups: docker compose run --rm tools rollback /models/mci
  tools:
    <<: *reticent
    profiles: [tools]
    entrypoint: [reticent]
    healthcheck:
      disable: true
    volumes:
      - ./models:/models:z
      - ${RETICENT_SECRETS:-~/.reticent-secrets:/secrets:z}${RETICENT_SECRETS:+:/secrets}
      - ./config:/config:ro,z
      - ${RETICENT_BACKUP_FOLDER:-./backups:/backups:z}${RETICENT_BACKUP_FOLDER:+:/backups}
      - records:/records

  postgres:
    profiles: [postgres]
    image: postgres:17
    environment:
      POSTGRES_USER: reticent
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    # As a secret, so that this profile without a password stops Compose before the server starts.
    secrets: [postgres-password]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reticent]
      interval: 3s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

secrets:
  postgres-password:
    environment: POSTGRES_PASSWORD

volumes:
  records:
  postgres:
