"""What the query reports of a batch, for whoever watches it."""

from msgspec import Struct

# A topic's full name, and a partition.
Partition = tuple[str, int]

# The parts of a batch, in order, with what each one does.
PHASES = {
    "find_offsets": "asking Kafka for new records",
    "write_offsets": "writing the batch's offsets to the checkpoint",
    "plan": "planning the batch",
    "run": "reading records, running the peers and publishing",
    "commit": "marking the batch done in the checkpoint",
}


class Progress(Struct):
    """One committed batch."""

    batch: int
    records: int
    seconds: float
    phases: dict[str, float]
    # Summed over the tasks of `run`: stepping the peers, their timers, and saving their state.
    tasks: dict[str, float]
    state_rows: int
    state_bytes: dict[str, int]
    # The next offset that the query will read.
    positions: dict[Partition, int]
