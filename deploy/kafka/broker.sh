#!/usr/bin/env bash
# One Apache Kafka node on 127.0.0.1, for development and tests. Needs Java 17+ and Maven.
#
#   broker.sh start   returns once the broker answers
#   broker.sh stop    keeps the topics; delete KAFKA_DIR to start afresh
#
# KAFKA_PORT (default 9092) is the client port. KAFKA_DIR holds the data and the log.
# KAFKA_LISTENERS adds listeners, and KAFKA_SETTINGS lines of server.properties.
# KAFKA_SCRAM lists a new broker's users, each as SCRAM-SHA-256=[name=NAME,password=PASSWORD].
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=$here/../../.cache/kafka
port=${KAFKA_PORT:-9092}
dir=${KAFKA_DIR:-$cache/$port}
jars=$cache/jars-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

running() { [ -f "$dir/pid" ] && ps -ww -o args= -p "$(cat "$dir/pid")" | grep -q 'kafka\.Kafka'; }

fetch() {
  [ -d "$jars" ] && return
  echo "Fetching Apache Kafka with Maven..." >&2
  mvn -q -B -f "$here/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$jars.part" >&2
  mv "$jars.part" "$jars"
}

configure() {
  local controller more=${KAFKA_LISTENERS:+,$KAFKA_LISTENERS}
  controller=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  cat >"$dir/server.properties" <<END
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller$more
advertised.listeners=PLAINTEXT://127.0.0.1:$port$more
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
controller.quorum.voters=1@127.0.0.1:$controller
log.dirs=$dir/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
${KAFKA_SETTINGS:-}
END
}

start() {
  if running; then
    echo "Kafka is already running on 127.0.0.1:$port"
    return
  fi
  for tool in java mvn; do
    command -v $tool >/dev/null || { echo "Kafka needs Java 17+ and Maven; '$tool' is not on PATH." >&2; exit 1; }
  done
  mkdir -p "$dir"
  fetch
  configure
  local java=(java -Xmx1g -XX:+UseSerialGC -cp "$jars/*")
  local user users format=(format -t c2hhZG93bGFuZS1sb2NhbA -c "$dir/server.properties")
  read -ra users <<<"${KAFKA_SCRAM:-}"
  for user in ${users[@]+"${users[@]}"}; do format+=(--add-scram "$user"); done
  [ -d "$dir/data" ] || "${java[@]}" kafka.tools.StorageTool "${format[@]}" >"$dir/log" 2>&1
  : >"$dir/log"
  nohup "${java[@]}" kafka.Kafka "$dir/server.properties" >>"$dir/log" 2>&1 </dev/null &
  local pid=$!
  echo $pid >"$dir/pid"
  for _ in $(seq 600); do
    if grep -q 'Kafka Server started' "$dir/log"; then
      echo "Kafka is running on 127.0.0.1:$port"
      return
    fi
    kill -0 $pid 2>/dev/null || break
    sleep 0.2
  done
  echo "Kafka did not start. The end of $dir/log:" >&2
  tail -n 20 "$dir/log" >&2
  stop
  exit 1
}

stop() {
  if running; then
    kill "$(cat "$dir/pid")"
    while running; do sleep 0.2; done
  fi
  rm -f "$dir/pid"
}

case ${1:-} in
  start | stop) "$1" ;;
  *) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac
