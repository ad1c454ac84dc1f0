"""The registry. No other shared module in this package imports a protocol's folder."""

from .ebt.declaration import EBT
from .mirror.declaration import MIRROR
from .panda.declaration import PANDA
from .sds.declaration import SDS
from .sites.declaration import SITES
from .swarm.declaration import SWARM

PROTOCOLS = {each.name: each for each in (EBT, PANDA, SDS, SITES, SWARM, MIRROR)}
# For a user who names none.
DEFAULT = EBT.name
ROSTERS = [each.roster for each in PROTOCOLS.values() if each.roster]


def simulated_protocols() -> list[str]:
    return [name for name, each in PROTOCOLS.items() if each.simulation]
