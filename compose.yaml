# Two nodes, PostgreSQL and NATS on one machine. docs/operations.md shows how to make the .env that it needs.
name: timekept

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 30s # Longer than TIMEKEPT_DRAIN_SECONDS.
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_started}
  environment:
    TIMEKEPT_DATABASE: postgresql://timekept@postgres/timekept
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    TIMEKEPT_NATS: nats://nats:4222
    TIMEKEPT_ADMIN_KEY: ${TIMEKEPT_ADMIN_KEY:?set it in .env, 32 characters or more}
    TIMEKEPT_SECRET_KEY: ${TIMEKEPT_SECRET_KEY:?set it in .env, 32 characters or more}
    TIMEKEPT_PREVIOUS_SECRET_KEY: ${TIMEKEPT_PREVIOUS_SECRET_KEY:-}
    TIMEKEPT_PUBLIC_URL: ${TIMEKEPT_PUBLIC_URL:-http://127.0.0.1:8470}
    TIMEKEPT_ALLOW_NETWORKS: ${TIMEKEPT_ALLOW_NETWORKS:-}
  networks: [default, stores]

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8470:8470"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8471:8470"]

  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: timekept
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=timekept]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]

  # No volume: the relay fills a stream that comes back empty from the log.
  nats:
    image: nats:2.10
    user: "65534:65534"
    restart: unless-stopped
    command: [--jetstream, --store_dir=/store]
    tmpfs: ["/store:mode=1777,size=2g"]
    networks: [stores]

networks:
  stores: {internal: true} # NATS shows every workspace, so agents on the default network cannot reach it.

volumes:
  postgres:
