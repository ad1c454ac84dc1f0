import pytest
from msgspec.structs import replace

from peerloom.deploy.admission import admit
from peerloom.schemas.errors import PeerloomError
from peerloom.schemas.keys import SiteKeys
from peerloom.simulation.network import Network


@pytest.fixture
def past():
    """A site's keys, label and directory after some batches, and its last batch."""
    network = Network()
    label = admit(network.keys, None, -1, {}, recover=False, now=0)
    network.call("peer.create", peer="alice")
    network.call("send", peer="alice", text="hello")
    summary = network.summary("peer/alice")
    return network.keys, label, {"peer/alice": summary}, summary.batch


def test_a_checkpoint_that_began_the_last_published_batch_runs(past):
    keys, label, published, batch = past
    assert admit(keys, label, batch, published, recover=False, now=0) == label


def test_a_checkpoint_that_is_old_or_gone_is_refused(past):
    keys, label, published, batch = past
    with pytest.raises(PeerloomError, match=f"ends at batch {batch - 1}.*peerloom recover"):
        admit(keys, label, batch - 1, published, recover=False, now=0)
    with pytest.raises(PeerloomError, match="is missing"):
        admit(keys, None, -1, published, recover=False, now=0)


def test_another_secret_is_refused_even_without_a_checkpoint(past):
    _, label, published, batch = past
    wrong = SiteKeys("sim", bytes(32))
    for known, directory in ((label, {}), (None, published)):
        with pytest.raises(PeerloomError, match="not the secret"):
            admit(wrong, known, batch, directory, recover=True, now=0)


def test_another_sites_checkpoint_is_refused(past):
    _, label, _, batch = past
    with pytest.raises(PeerloomError, match="belongs to site 'sim'"):
        admit(SiteKeys("other", bytes(32)), label, batch, {}, recover=False, now=0)


def test_recovery_starts_a_generation_in_which_the_old_checkpoint_is_refused(past):
    keys, label, published, batch = past
    recovery = admit(keys, None, -1, published, recover=True, now=0).recovery
    assert (recovery.generation, recovery.time) == (1, published["peer/alice"].time)
    published["peer/alice"].generation, published["peer/alice"].batch = 1, 0
    with pytest.raises(PeerloomError, match="peerloom recover"):
        admit(keys, label, batch, published, recover=False, now=0)


def test_old_summaries_are_dropped_only_when_every_key_has_committed_its_recovery(past):
    keys, _, published, _ = past
    label = admit(keys, None, -1, published, recover=True, now=0)
    assert admit(keys, label, 5, published, recover=False, now=0) == label
    later = {"peer/alice": replace(published["peer/alice"], generation=1, batch=5)}
    assert admit(keys, label, 5, later, recover=False, now=0) == label
    recovery = admit(keys, label, 6, later, recover=False, now=0).recovery
    assert (recovery.generation, recovery.summaries) == (1, {})
