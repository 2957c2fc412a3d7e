# memoryd with PostgreSQL, Weaviate and NATS, on a single host. docs/deploy.md shows how to generate the four secrets in .env.
name: memoryd

services:
  memoryd:
    build: .
    # Put any other MEMORY_* or OTEL_* variables in .env.
    env_file:
      - path: .env
        required: false
    environment:
      MEMORY_AUTH_TOKENS: '[{"name":"admin","token":"${MEMORY_TOKEN:?see docs/deploy.md}","workspaces":["*"],"role":"admin"}]'
      # Used by the CLI, as in `docker compose exec memoryd memoryd doctor`.
      MEMORY_TOKEN: ${MEMORY_TOKEN}
      MEMORY_DATABASE_URL: postgres://memory:${POSTGRES_PASSWORD}@postgres:5432/memory
      MEMORY_WEAVIATE_URL: http://weaviate:8080
      MEMORY_WEAVIATE_API_KEY: ${WEAVIATE_API_KEY}
      MEMORY_NATS_URL: nats://${NATS_TOKEN}@nats:4222
    ports:
      - 127.0.0.1:8470:8470
      - 127.0.0.1:8471:8471
    volumes:
      - memoryd:/data
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8470/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      start_period: 60s
    # In-flight requests get 25 seconds to finish, and closing the store and index takes a few more.
    stop_grace_period: 35s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
      weaviate:
        condition: service_started
      nats:
        condition: service_started

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: memory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Checks over TCP, because on the first start the Unix socket accepts connections before initialization is complete.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memory]
      interval: 2s
      retries: 30
    restart: unless-stopped

  weaviate:
    image: semitechnologies/weaviate:1.39.0
    command: [--host, 0.0.0.0, --port, "8080", --scheme, http]
    environment:
      DISABLE_TELEMETRY: "true"
      GO_PROFILING_DISABLE: "true"
      API_BASED_MODULES_DISABLED: "true"
      AUTOSCHEMA_ENABLED: "false"
      # Weaviate ties its data to the node name, which would otherwise change when the container is recreated.
      CLUSTER_HOSTNAME: node1
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "false"
      AUTHENTICATION_APIKEY_ENABLED: "true"
      AUTHENTICATION_APIKEY_USERS: memoryd
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: ${WEAVIATE_API_KEY:?see docs/deploy.md}
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:50051:50051
    volumes:
      - weaviate:/var/lib/weaviate
    restart: unless-stopped

  nats:
    image: nats:2.12
    command: [--jetstream, --store_dir=/data, "--auth=${NATS_TOKEN:?see docs/deploy.md}"]
    ports:
      - 127.0.0.1:4222:4222
    volumes:
      - nats:/data
    restart: unless-stopped

volumes:
  memoryd:
  postgres:
  weaviate:
  nats:
