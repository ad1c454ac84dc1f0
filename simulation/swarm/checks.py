"""What must hold in a settled Swarm. Each check judges from outside, with every overlay known."""

from collections import Counter
from collections.abc import Sequence

from ...schemas.swarm.chunks import content_address, is_valid
from ...schemas.swarm.commands import CHUNKS_PER_COMMAND
from ...schemas.swarm.overlay import proximity
from ...schemas.swarm.stamps import slot_of
from ...state.swarm.kademlia import depth_of
from .nodes import Swarm

_CHUNK_PREFIX = b"swarm/c"


def addresses(chunks: Sequence[bytes]) -> list[bytes]:
    return [content_address(chunk) or b"" for chunk in chunks]


def unsaturated(swarm: Swarm) -> list[str]:
    """Every node has full bins down to its true depth, and a link to every node beyond it."""
    states = {swarm.address(name): swarm.state(name) for name in swarm.names}
    faults = []
    for address, state in states.items():
        others = (other for other in states.values() if other is not state)
        existing = [proximity(state.overlay, other.overlay) for other in others]
        size = state.settings.bin_size
        depth = depth_of(existing, size)
        linked = Counter(peer.bin for peer in state.peers.values() if peer.address in states)
        for bin_, count in sorted(Counter(existing).items()):
            if linked[bin_] < (size if bin_ < depth else count):
                faults.append(f"{address} has {linked[bin_]} of {count} nodes in bin {bin_}")
    return faults


def lacking(swarm: Swarm, chunks: Sequence[bytes]) -> dict[str, str]:
    """The nodes that miss a chunk of their radius."""
    faults, wanted = {}, addresses(chunks)
    for name in swarm.names:
        state = swarm.state(name)
        radius = max(state.topology.depth, state.holdings.floor)
        share = (each for each in wanted if proximity(state.overlay, each) >= radius)
        if missing := [each for each in share if not swarm.holds(name, each)]:
            faults[name] = f"{name} lacks {len(missing)} chunks, such as {missing[0].hex()}"
    return faults


def broken_reserves(swarm: Swarm) -> list[str]:
    """Reserves hold valid chunks, each counted once, and no slot was stamped for two chunks."""
    faults: list[str] = []
    slots: dict[bytes, bytes] = {}
    for name in swarm.names:
        held = 0
        for key in swarm.store(name):
            address = key.removeprefix(_CHUNK_PREFIX)
            if address == key or (record := swarm.record(name, address)) is None:
                continue
            held += len(record.stamps)
            if not is_valid(address, record.data):
                faults.append(f"{name} holds invalid data as {address.hex()}")
            if record.holds:
                faults.append(f"{name} still keeps {address.hex()} for a push that is over")
            if any(
                slots.setdefault(slot_of(s), address) != address for s in record.stamps.values()
            ):
                faults.append(f"the slot of {address.hex()} was stamped for two chunks")
        if held != swarm.state(name).holdings.size:
            faults.append(f"{name} holds {held} chunks but counts another number")
    return faults


def blocked_peers(swarm: Swarm) -> list[str]:
    """No fault of the network may make an honest node look like an offender."""
    return [
        f"{event['peer']} blocked {event['details']['remote']}: {event['details']['offence']}"
        for event in swarm.network.events("peer_blocked")
    ]


def retrieve_everywhere(
    swarm: Swarm, chunks: Sequence[bytes], readers: int
) -> tuple[list[str], float]:
    """Fetch each chunk at `readers` random nodes. Gives the faults, and the mean of the hops."""
    network = swarm.network
    share = max(1, min(CHUNKS_PER_COMMAND, len(chunks) * readers // len(swarm.names)))
    groups = [chunks[start : start + share] for start in range(0, len(chunks), share)]
    readers = min(readers, len(swarm.names))
    reads = [
        (name, each) for each in groups for name in network.random.sample(swarm.names, readers)
    ]
    before = network.counter("swarm_retrieval_attempts")
    found = swarm.get_all((name, addresses(group)) for name, group in reads)
    faults = [
        f"{name} could not retrieve {address.hex()}: {data if isinstance(data, str) else 'wrong'}"
        for (name, group), outcomes in zip(reads, found, strict=True)
        for address, chunk, data in zip(addresses(group), group, outcomes, strict=True)
        if data != chunk
    ]
    requests = network.counter("swarm_retrieval_attempts") - before
    return faults[:5], requests / (len(chunks) * readers)
