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

x-nats: &nats
  profiles: [cluster, shards]
  image: nats:2.15.3
  restart: unless-stopped
  depends_on:
    cluster-config: {condition: service_completed_successfully}

x-node: &node
  profiles: [cluster, shards]
  build: {context: ., target: service}
  command:
    - sh
    - -ec
    - >-
      set -a; . /config/cluster.env; unset LODESTORE_NATS_SYSTEM;
      exec lodestore serve --tolerate 1 --advertise http://$$HOSTNAME:8000
  environment: &node-settings
    LODESTORE_ADMIN_KEY: ${LODESTORE_ADMIN_KEY:?set it to a long random secret}
    LODESTORE_WRITE_KEY:
    LODESTORE_READ_KEY:
    LODESTORE_WORKERS:
  ulimits: *open-files
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [nats-1, nats-2, nats-3]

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

  # Writes the NATS servers' configuration and the cluster's secrets, the first time only.
  cluster-config:
    profiles: [cluster, shards]
    build: {context: ., target: service}
    command:
      - sh
      - -ec
      - >-
        test -e cluster.env ||
        lodestore cluster config nats-1:4222 nats-2:4222 nats-3:4222 --out . --store /store
    volumes: ["cluster-config:/data"]

  nats-1:
    <<: *nats
    command: --config /config/nats-1.conf
    volumes: ["cluster-config:/config:ro", "nats-1:/store"]

  nats-2:
    <<: *nats
    command: --config /config/nats-2.conf
    volumes: ["cluster-config:/config:ro", "nats-2:/store"]

  nats-3:
    <<: *nats
    command: --config /config/nats-3.conf
    volumes: ["cluster-config:/config:ro", "nats-3:/store"]

  node-1:
    <<: *node
    hostname: node-1
    ports: ["127.0.0.1:8011:8000"]
    volumes: ["cluster-config:/config:ro", "node-1:/data"]

  node-2:
    <<: *node
    hostname: node-2
    ports: ["127.0.0.1:8012:8000"]
    volumes: ["cluster-config:/config:ro", "node-2:/data"]

  node-3:
    <<: *node
    hostname: node-3
    ports: ["127.0.0.1:8013:8000"]
    volumes: ["cluster-config:/config:ro", "node-3:/data"]

  # The profile shards adds the groups a and b, of two nodes each, and a spare for any group.
  a-1:
    <<: *node
    profiles: [shards]
    hostname: a-1
    environment:
      <<: *node-settings
      LODESTORE_GROUP: a
    volumes: ["cluster-config:/config:ro", "a-1:/data"]

  a-2:
    <<: *node
    profiles: [shards]
    hostname: a-2
    environment:
      <<: *node-settings
      LODESTORE_GROUP: a
    volumes: ["cluster-config:/config:ro", "a-2:/data"]

  b-1:
    <<: *node
    profiles: [shards]
    hostname: b-1
    environment:
      <<: *node-settings
      LODESTORE_GROUP: b
    volumes: ["cluster-config:/config:ro", "b-1:/data"]

  b-2:
    <<: *node
    profiles: [shards]
    hostname: b-2
    environment:
      <<: *node-settings
      LODESTORE_GROUP: b
    volumes: ["cluster-config:/config:ro", "b-2:/data"]

  spare-1:
    <<: *node
    profiles: [shards]
    hostname: spare-1
    environment:
      <<: *node-settings
      LODESTORE_SPARE: "true"
    volumes: ["cluster-config:/config:ro", "spare-1:/data"]

volumes:
  data:
  mongodb:
  cluster-config:
  nats-1:
  nats-2:
  nats-3:
  node-1:
  node-2:
  node-3:
  a-1:
  a-2:
  b-1:
  b-2:
  spare-1:
