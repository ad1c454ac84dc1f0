"""The Spark session, tuned for many small batches."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pyspark.sql import SparkSession

from ..schemas.config.site import SiteConfig
from ..schemas.limits import MIB
from .jvm import jvm_tuning
from .local_disk import spare_chmod

_STORE = "spark.sql.streaming.stateStore."
_OPTIMIZER = "org.apache.spark.sql.catalyst.optimizer."
_STREAMING = "org.apache.spark.sql.execution.streaming."
CLUSTER_PARTITIONS = 8
LOGGING = Path(__file__).absolute().with_name("log4j2.properties")


def spark_settings(config: SiteConfig, jars: Sequence[Path]) -> dict[str, str]:
    spark = config.settings.spark
    cores = os.cpu_count() or 1
    settings = {
        "spark.app.name": f"peerloom-{config.name}",
        "spark.master": spark.master,
        "spark.driver.memory": spark.memory,
        "spark.sql.shuffle.partitions": str(spark.partitions or min(cores, 8)),
        "spark.sql.adaptive.enabled": "false",
        # Generating code for each task and state variable took a quarter of a small batch.
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.constraintPropagation.enabled": "false",
        # No output row is empty, and the filter for those would be planned in every batch.
        "spark.sql.optimizer.excludedRules": _OPTIMIZER + "InferFiltersFromGenerate",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ui.retainedExecutions": "20",
        "spark.ui.retainedJobs": "20",
        "spark.ui.retainedStages": "20",
        # Spark's own pattern, and the options that hold Kafka's credentials.
        "spark.redaction.regex": r"(?i)secret|password|token|access[.]?key|jaas|keystore[.]key",
        "spark.sql.ui.explainMode": "simple",
        "spark.python.unix.domain.socket.enabled": "true",
        # A socket's path holds 107 bytes, and YARN's temporary folders are longer than that.
        "spark.python.unix.domain.socket.dir": "/tmp",
        # On a busy machine a worker can be silent for longer than the usual 15 seconds.
        "spark.python.authenticate.socketTimeout": "300s",
        # Past this size Spark would broadcast the processor, and then fail to load it.
        "spark.broadcast.UDFCompressionThreshold": str(2**31 - 1),
        _STORE + "providerClass": _STREAMING + "state.RocksDBStateStoreProvider",
        _STORE + "checkpointFormatVersion": "2",
        _STORE + "rocksdb.changelogCheckpointing.enabled": "true",
        _STORE + "rocksdb.trackTotalNumberOfRows": "true",
        _STORE + "rocksdb.boundedMemoryUsage": "true",
        _STORE + "rocksdb.maxMemoryUsageMB": "256",
        # Or else the C library hands large buffers back, and each batch faults them in again.
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(128 * MIB),
        # A batch is capped in records, so these keep a batch of large ones from filling the heap.
        "spark.sql.execution.arrow.maxBytesPerBatch": str(8 * MIB),
        # PySpark sizes a frame by the average row so far, which large rows after small ones pass.
        "spark.sql.execution.arrow.maxRecordsPerBatch": "250",
        "spark.memory.fraction": "0.2",
        "spark.kafka.consumer.fetchedData.cache.timeout": "1s",
        "spark.kafka.consumer.fetchedData.cache.evictorThreadRunInterval": "1s",
        # An idle site runs no batches: the ticker wakes the query when a timer is due.
        "spark.sql.streaming.noDataMicroBatches.enabled": "false",
        # Asking Kafka for new input is nearly all that an idle site spends.
        "spark.sql.streaming.pollingDelay": "80ms",
        # Bytes that are not text must reach the peers' own checks, not fail the batch.
        "spark.sql.legacy.codingErrorAction": "true",
    }
    if spark.master.startswith("local"):
        # Quoted as Spark's launcher reads them, since a path may hold spaces.
        tuning = " ".join('"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", o)) for o in jvm_tuning())
        settings |= {
            # Unless told here, a local Spark never tries a task again, as after a worker's death.
            "spark.master": re.sub(r"^(local\[[^,]+)]$", r"\1,4]", spark.master),
            "spark.shuffle.compress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
            "spark.driver.extraJavaOptions": (
                f"-Dlog4j2.configurationFile={LOGGING.as_uri()} -XX:+UseParallelGC "
                f"-XX:ReservedCodeCacheSize=256m {tuning}"
            ),
        }
    else:
        settings |= {
            # This machine's cores say nothing of the cluster's.
            "spark.sql.shuffle.partitions": str(spark.partitions or CLUSTER_PARTITIONS),
            "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={LOGGING.as_uri()}",
            # Or else Python would run away from the folder that holds the shipped packages.
            "spark.sql.artifact.isolation.enabled": "false",
            "spark.executor.syncLogLevel.enabled": "true",
        }
    if "://" not in config.checkpoint and spark.master.startswith("local"):
        # Safe only on a local disk, where the site's lock keeps a second writer out.
        settings |= {
            "spark.sql.streaming.checkpointFileManagerClass": (
                _STREAMING + "checkpointing.FileSystemBasedCheckpointFileManager"
            ),
            "spark.sql.streaming.checkpoint.fileChecksum.enabled": "false",
        }
    for name, value in spark.conf.items():
        settings[name] = str(value).lower() if isinstance(value, bool) else str(value)
    if not spark.is_local:
        listed = [*(jar.as_uri() for jar in jars), settings.get("spark.jars")]
        settings["spark.jars"] = ",".join(filter(None, listed))
    return settings


def start_session(settings: dict[str, str]) -> SparkSession:
    spark = SparkSession.Builder().config(map=dict(settings)).getOrCreate()
    if str(spark.sparkContext.master).startswith("local"):
        spare_chmod(spark)
    return spark
