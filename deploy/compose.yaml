# A site on Kafka and a standalone Spark cluster, watched by Prometheus and Grafana:
#   docker compose -f deploy/compose.yaml up --build --wait
# It is for one machine. Every port is on loopback, and Kafka asks for no password.
name: peerloom

x-image: &image
  image: peerloom:0.1.0
  pull_policy: never

services:
  # Makes the site's secret and the HTTP token, once.
  keys:
    image: peerloom:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    pull_policy: build
    # Prometheus reads the token as another user, and is never given the secret.
    command: [keys, "600", /etc/peerloom/secrets/secret, "644", /etc/peerloom/token/token]
    volumes:
      - secret:/etc/peerloom/secrets
      - token:/etc/peerloom/token

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  spark-master:
    <<: *image
    command: [master, --host, spark-master]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/spark-master/7077"]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  spark-worker:
    <<: *image
    command: [worker, "spark://spark-master:7077", --cores, "2", --memory, 1g, --work-dir, work]
    scale: 2
    volumes:
      - data:/var/lib/peerloom
      - secret:/etc/peerloom/secrets:ro
    depends_on:
      spark-master: {condition: service_healthy}
    restart: unless-stopped

  peerloom:
    <<: *image
    command: [peerloom, submit, --show-log]
    hostname: peerloom
    ports: ["127.0.0.1:8642:8642"]
    volumes:
      - ./container/peerloom.toml:/etc/peerloom/peerloom.toml:ro
      - data:/var/lib/peerloom
      - secret:/etc/peerloom/secrets:ro
      - token:/etc/peerloom/token:ro
    depends_on:
      kafka: {condition: service_healthy}
      spark-worker: {condition: service_started}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8642/readyz")
      interval: 10s
      start_period: 5m
    # Time for the batch in hand.
    stop_grace_period: 150s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./container/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - token:/etc/peerloom/token:ro
      - prometheus:/prometheus
    depends_on:
      keys: {condition: service_completed_successfully}
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.0.2
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/peerloom.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./container/grafana-source.yml:/etc/grafana/provisioning/datasources/peerloom.yml:ro
      - ./container/grafana-folder.yml:/etc/grafana/provisioning/dashboards/peerloom.yml:ro
      - ./monitoring/grafana-dashboard.json:/etc/grafana/dashboards/peerloom.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  data:
  kafka:
  prometheus:
  secret:
  token:
