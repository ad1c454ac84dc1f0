#!/usr/bin/env bash
# Runs one of Spark's roles, or else the command as it is given.
set -euo pipefail

# Spark on Kubernetes passes: --properties-file FILE --class CLASS local:///APPLICATION ARGUMENT...
# Python starts Java, and not the other way round, so that SIGTERM lets the batch in hand finish.
driver() {
    local options=(--deploy-mode client --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS")
    while [[ $1 == --* ]]; do
        [[ $1 == --class ]] || options+=("$1" "$2")
        shift 2
    done
    export PYSPARK_SUBMIT_ARGS="${options[*]@Q} pyspark-shell"
    exec python "${1#local://}" "${@:2}"
}

executor() {
    local options=() number=0 name
    while name=SPARK_JAVA_OPT_$((number++)) && [[ -v $name ]]; do
        options+=("${!name}")
    done
    exec java "${options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" \
        -cp "${SPARK_CONF_DIR:-$SPARK_HOME/conf}:$SPARK_HOME/jars/*${SPARK_CLASSPATH:+:$SPARK_CLASSPATH}" \
        org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
        --driver-url "$SPARK_DRIVER_URL" --app-id "$SPARK_APPLICATION_ID" \
        --executor-id "$SPARK_EXECUTOR_ID" --cores "$SPARK_EXECUTOR_CORES" \
        --hostname "$SPARK_EXECUTOR_POD_IP" --podName "$SPARK_EXECUTOR_POD_NAME" \
        --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
}

# Takes pairs of a mode and a path, and writes a random key to each file that is missing.
keys() {
    while (($#)); do
        if [[ ! -s $2 ]]; then
            (umask 077 && od -An -vN32 -tx1 /dev/urandom | tr -d ' \n' >"$2")
            chmod "$1" "$2"
        fi
        shift 2
    done
}

case ${1:-} in
driver | executor | keys) "$@" ;;
master) exec "$SPARK_HOME/bin/spark-class" org.apache.spark.deploy.master.Master "${@:2}" ;;
worker) exec "$SPARK_HOME/bin/spark-class" org.apache.spark.deploy.worker.Worker "${@:2}" ;;
*) exec "$@" ;;
esac
