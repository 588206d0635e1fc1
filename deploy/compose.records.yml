# Where the records are. docker-compose.yml extends one of these, for the server and the tools alike.
services:
  records:
    environment:
      RETICENT_RECORDS: "${RETICENT_RECORDS:-/records/records.db}"

  records-in-postgres:
    environment:
      RETICENT_RECORDS: "${RETICENT_RECORDS:-postgresql://reticent@postgres/reticent}"
      PGPASSWORD: "${POSTGRES_PASSWORD:-}"  # not in the URL, where @ and / would need escaping
