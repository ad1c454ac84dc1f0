"""The few things that must be JVM classes are made from source, by Spark's own Java compiler."""

import secrets
from typing import Any

from pyspark.sql import SparkSession


def compile_class(spark: SparkSession, source: str, name: str) -> Any:
    """The `java.lang.Class` that `source` calls `name`."""
    context: Any = spark.sparkContext
    session: Any = spark._jsparkSession
    compiler = context._jvm.org.codehaus.janino.SimpleCompiler()
    compiler.setParentClassLoader(session.getClass().getClassLoader())
    # Py4J remembers methods by the name of their class, so each class needs a name of its own.
    unique = name + secrets.token_hex(8)
    compiler.cook(source.replace(name, unique))
    return compiler.getClassLoader().loadClass(unique)
