# The bot, workers and PostgreSQL on one machine. Put the FLAKEBOT_* settings and a
# POSTGRES_PASSWORD of letters and digits in config/.env. There, FLAKEBOT_APP_KEY is the key's
# path on this machine, and user 10001 must be able to read it. Then:
#
#   docker compose --file config/compose.yaml up --detach --build --scale worker=2
name: flakebot

x-flakebot: &flakebot
  build: ..
  env_file: .env
  environment:
    FLAKEBOT_DATABASE_URL: postgresql://flakebot:${POSTGRES_PASSWORD:?set it in config/.env}@database/flakebot
    FLAKEBOT_APP_KEY: ${FLAKEBOT_APP_KEY:+/run/secrets/app_key}
  secrets: [app_key]
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # What bubblewrap needs: to make namespaces, to mount, and to mount a /proc of its own.
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
  # The sandbox limits each process that it starts. These bound their sum.
  mem_limit: 16g
  pids_limit: 8192

services:
  bot:
    <<: *flakebot
    command: [serve]
    ports:
      - 127.0.0.1:8080:8080 # For a reverse proxy that ends TLS.
    volumes:
      - bot:/var/lib/flakebot

  worker:
    <<: *flakebot
    command: [worker]
    volumes:
      - /var/lib/flakebot # Unnamed, so that each replica has its own.
    healthcheck:
      disable: true

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: flakebot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in config/.env}
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=flakebot]
      interval: 5s
      retries: 20
    volumes:
      - database:/var/lib/postgresql/data

secrets:
  app_key:
    file: ${FLAKEBOT_APP_KEY:-/dev/null}

volumes:
  bot:
  database:
