"""Hadoop's local file system, except that it does not start `chmod` for each file that it makes.

Those processes took an eighth of a small batch. Hadoop avoids them only with a native library,
which PySpark lacks.
"""

from typing import Any

from pyspark.sql import SparkSession

from .java import compile_class

_SOURCE = """
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.fs.permission.FsPermission;

public class PeerloomDisk extends LocalFileSystem {
    public PeerloomDisk() { super(new Raw()); }

    public static class Raw extends RawLocalFileSystem {
        public void setPermission(Path path, FsPermission mode) throws IOException {
            if (mode.getStickyBit()) super.setPermission(path, mode);
            else Files.setPosixFilePermissions(
                pathToFile(path).toPath(), PosixFilePermissions.fromString(mode.toString()));
        }
    }
}
"""


def spare_chmod(spark: SparkSession) -> None:
    """Hadoop keeps one file system for each scheme, so all later users in this JVM get this one."""
    context: Any = spark.sparkContext
    hadoop, disk = context._jvm.org.apache.hadoop, compile_class(spark, _SOURCE, "PeerloomDisk")
    settings = hadoop.conf.Configuration(context._jsc.hadoopConfiguration())
    hadoop.fs.FileSystem.getLocal(settings).close()
    settings.setClassLoader(disk.getClassLoader())
    settings.set("fs.file.impl", disk.getName())
    hadoop.fs.FileSystem.getLocal(settings)
