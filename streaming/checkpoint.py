"""What a checkpoint says about itself, on whatever file system Spark can reach."""

from typing import Any

import msgspec
from msgspec import Struct
from pyspark.sql import SparkSession

from ..schemas.errors import PeerloomError
from ..schemas.records import Recovery

LABEL_NAME = "peerloom.json"
LABEL_FORMAT = 1


class Label(Struct):
    """Ties a checkpoint to its site and secret."""

    format: int
    site: str
    site_key: bytes
    # Kept here so that every later run, and so every replayed batch, sees the same one.
    recovery: Recovery | None = None


class Checkpoint:
    def __init__(self, spark: SparkSession, location: str) -> None:
        context: Any = spark.sparkContext
        self._path = context._jvm.org.apache.hadoop.fs.Path
        self._root = self._path(location)
        self._files = self._root.getFileSystem(context._jsc.hadoopConfiguration())
        self.location = location

    def last_batch(self) -> int:
        """The last batch that was begun, and so may have published; -1 if there is none."""
        folder = self._path(self._root, "offsets")
        if not self._files.exists(folder):
            return -1
        names = (status.getPath().getName() for status in self._files.listStatus(folder))
        return max((int(name) for name in names if name.isdigit()), default=-1)

    def read_label(self) -> Label | None:
        path = self._path(self._root, LABEL_NAME)
        if not self._files.exists(path):
            return None
        stream = self._files.open(path)
        try:
            label = msgspec.json.decode(bytes(stream.readAllBytes()), type=Label)
        except msgspec.DecodeError as error:
            raise PeerloomError(f"{LABEL_NAME} in {self.location} is damaged: {error}") from None
        finally:
            stream.close()
        if label.format != LABEL_FORMAT:
            raise PeerloomError(f"{self.location} was written by a later release of Peerloom")
        return label

    def write_label(self, label: Label) -> None:
        draft, path = (self._path(self._root, LABEL_NAME + end) for end in (".new", ""))
        stream = self._files.create(draft, True)
        stream.write(msgspec.json.encode(label))
        stream.close()
        if not self._files.rename(draft, path):
            # Some file systems will not rename over a file.
            self._files.delete(path, False)
            if not self._files.rename(draft, path):
                raise PeerloomError(f"cannot write {LABEL_NAME} in {self.location}")
