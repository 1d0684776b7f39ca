# The API, two workers, MySQL and Temporal on one machine. See docs/runbook.md.
name: ergo

x-ergo: &ergo
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  environment:
    ERGO_TOKEN: ${ERGO_TOKEN:?Choose the operator token}
    ERGO_DATABASE_URL: mysql://ergo:${MYSQL_PASSWORD:?Choose one of letters and digits}@mysql/ergo
    ERGO_TEMPORAL: temporal:7233
    # These are passed on if they are set.
    ERGO_MODEL:
    ERGO_BASE_URL:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
  volumes:
    - state:/var/lib/ergo
    - workspace:/workspace
  depends_on:
    mysql: {condition: service_healthy}
    temporal: {condition: service_healthy}

services:
  api:
    <<: *ergo
    command: serve --host 0.0.0.0 --data /var/lib/ergo/data
    ports: ["127.0.0.1:8642:8642"]

  worker:
    <<: *ergo
    command: worker --host 0.0.0.0 --port 8642 --data /var/lib/ergo/data
    deploy: {replicas: 2}

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    environment:
      MYSQL_DATABASE: ergo
      MYSQL_USER: ergo
      MYSQL_PASSWORD: ${MYSQL_PASSWORD}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      # Over TCP, which stays closed while it makes its first database.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      start_period: 2m

  # Temporal's development server: one process, and no authentication.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command: server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s
      start_period: 1m

volumes:
  state:
  workspace:
  mysql:
  temporal:
