name: lodestore

# Every connection is an open file, and a crowd has ten thousand.
x-open-files: &open-files
  nofile: 65536

x-locust: &locust
  profiles: [locust]
  build: {context: ., target: loadtests}
  environment:
    LODESTORE_KEY: ${LODESTORE_ADMIN_KEY:?set it to a long random secret}
  ulimits: *open-files

services:
  lodestore:
    build: {context: ., target: service}
    environment:
      LODESTORE_ADMIN_KEY: ${LODESTORE_ADMIN_KEY:?set it to a long random secret}
      # These reach the container only if they are set.
      LODESTORE_WRITE_KEY:
      LODESTORE_READ_KEY:
      LODESTORE_WORKERS:
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    ulimits: *open-files
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  locust:
    <<: *locust
    command: locust -f loadtests/locustfile.py --master --class-picker --host http://lodestore:8000
    ports: ["127.0.0.1:8089:8089"]
    depends_on:
      lodestore: {condition: service_healthy}

  locust-worker:
    <<: *locust
    command: locust -f loadtests/locustfile.py --worker --master-host locust
    deploy: {replicas: 2}
    depends_on: [locust]

  peer:
    profiles: [peer]
    build: {context: ., target: loadtests}
    command: python -m loadtests.peer --mongo mongodb://mongodb --host 0.0.0.0 --port 8001
    ports: ["127.0.0.1:8001:8001"]
    ulimits: *open-files
    depends_on: [mongodb]

  mongodb:
    profiles: [peer]
    image: mongo:7.0
    volumes: ["mongodb:/data/db"]

volumes:
  data:
  mongodb:
