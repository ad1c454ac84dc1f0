"""Options for a JVM on this machine: a local Spark's, or the embedded broker's."""

import os
import sys
from pathlib import Path

FEW_CORES = 4
HOT_LOOPS = Path(__file__).absolute().with_name("hot-loops.json")


def jvm_tuning() -> list[str]:
    options = ["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []
    if (os.cpu_count() or 1) > FEW_CORES:
        return options
    # With few cores the optimising compiler pays only on the loops that copy records.
    return [
        *options,
        "-XX:+UnlockDiagnosticVMOptions",
        f"-XX:CompilerDirectivesFile={HOT_LOOPS}",
        # Every other method runs with costly profiling until it reaches these counts.
        "-XX:Tier4InvocationThreshold=300",
        "-XX:Tier4MinInvocationThreshold=50",
        "-XX:Tier4CompileThreshold=2000",
        "-XX:Tier4BackEdgeThreshold=5000",
        "-XX:Tier4LoadFeedback=100",
    ]
