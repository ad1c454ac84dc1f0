import pytest

from support.gateway import GatewaySite


@pytest.fixture
def hosted():
    with GatewaySite() as site:
        yield site
