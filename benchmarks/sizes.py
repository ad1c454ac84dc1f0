"""The bytes that an EBT peer and a message take, in the state and in Kafka. It times nothing."""

import json
import random
import sys
from string import ascii_letters

from peerloom.schemas import topics
from peerloom.simulation.network import Network

TEXT_BYTES = 200
LINKS = 4


def measure(quick: bool) -> dict:
    peers, messages = (10, 100) if quick else (50, 1000)
    network, letters = Network(), random.Random(0)
    site, names = network.sites[network.home], [f"peer-{number}" for number in range(peers)]

    def sizes() -> tuple[int, int, int]:
        network.settle()
        pairs = (pair for backend in site.backends.values() for pair in backend.data.items())
        state = sum(len(key) + len(value) for key, value in pairs)
        return state, network.traffic.total(), sum(map(len, site.published[topics.DELIVERED]))

    for name in names:
        network.submit("peer.create", peer=name)
    for number, name in enumerate(names):
        for step in range(1, LINKS // 2 + 1):
            network.submit("connect", peer=name, to=names[(number + step) % peers])
        network.submit("follow", peer=name, author=names[0])
    empty = sizes()
    for _ in range(messages):
        text = "".join(letters.choices(ascii_letters, k=TEXT_BYTES))
        network.submit("send", peer=names[0], text=text)
        network.run_batch()
    copies = peers * messages
    state, traffic, delivered = (
        round((after - before) / copies) for before, after in zip(empty, sizes(), strict=True)
    )
    assert len(site.published[topics.DELIVERED]) == copies
    return {
        "peers": peers,
        "messages": messages,
        "state_bytes_per_empty_peer": empty[0] // peers,
        "directory_bytes_per_peer": sum(map(len, site.directory.values())) // peers,
        "state_bytes_per_copy": state,
        "traffic_bytes_per_copy": traffic,
        "delivered_bytes_per_copy": delivered,
    }


if __name__ == "__main__":
    print(json.dumps(measure("--quick" in sys.argv), indent=2))
