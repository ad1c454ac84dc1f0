"""Lets the driver refuse a batch after Spark has logged it, and before any of its tasks run.

Spark has no hook there, but it optimises each batch's plan at just that point, with any rules that
the session adds. A rule must be a JVM class, so we make one that asks us.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.java_gateway import ensure_callback_server_started
from pyspark.sql import SparkSession

from ...schemas.errors import PeerloomError
from ...streaming.java import compile_class

_RULE = """
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.catalyst.trees.TreeNode;

public class PeerloomGate extends Rule {
    private SparkContext context;
    private Function refusal;
    private String passed;

    public void connect(SparkContext context, Function refusal) {
        this.context = context;
        this.refusal = refusal;
    }

    public TreeNode apply(TreeNode plan) {
        String batch = context.getLocalProperty("streaming.sql.batchId");
        if (batch != null && !batch.equals(passed)) {
            Object cause = refusal.apply(batch);
            if (cause != null) throw new IllegalStateException(cause.toString());
            passed = batch;
        }
        return plan;
    }
}
"""


class _Refusal:
    class Java:
        implements = ("java.util.function.Function",)

    def __init__(self, admit: Callable[[int], None]) -> None:
        self._admit = admit

    def apply(self, batch: str) -> str | None:
        try:
            return self._admit(int(batch))
        except (PeerloomError, OSError) as error:
            return str(error)


@contextmanager
def gated(spark: SparkSession, admit: Callable[[int], None]) -> Iterator[None]:
    """A query that starts within this calls `admit` before each batch, and fails if that raises."""
    context: Any = spark.sparkContext
    session: Any = spark._jsparkSession
    ensure_callback_server_started(context._gateway)
    rule = compile_class(spark, _RULE, "PeerloomGate").newInstance()
    rule.connect(context._jsc.sc(), _Refusal(admit))
    # A query takes a copy of the session when it starts, so no other work meets the rule.
    methods = session.experimental()
    rules, set_rules = methods.extraOptimizations(), getattr(methods, "extraOptimizations_$eq")
    set_rules(rules.appended(rule))
    try:
        yield
    finally:
        set_rules(rules)
