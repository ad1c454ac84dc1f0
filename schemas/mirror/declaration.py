from msgspec import field

from ..declaration import PlanPart, Protocol, Roster
from .commands import COMMANDS
from .health import HEALTH, relies_on
from .names import CARRIER_DIGITS, CARRIER_PREFIX, CUTS, PROTOCOL
from .overview import GAUGES, HEADINGS, gauges_of, row_of, statuses
from .plan import MirrorsPlan
from .roles import ROLES
from .status import STATES

MIRROR = Protocol(
    name=PROTOCOL,
    commands=COMMANDS,
    core="peerloom.state.mirror.core:MirrorCore",
    simulation="peerloom.simulation.mirror:simulate",
    demo="peerloom.deploy.demos.mirror",
    cli=("peerloom.cli.mirror",),
    # A round trip takes several batches, and each has a fixed cost.
    link_width=8,
    report_topics=(CUTS,),
    targets={"mirror": f"'{CARRIER_PREFIX}' || left(sha2({{}}, 256), {CARRIER_DIGITS})"},
    roles=ROLES,
    doubt=lambda summary: summary | {"paused": True} if summary.get("publication") else summary,
    plan=PlanPart(
        "mirrors",
        MirrorsPlan,
        field(default_factory=MirrorsPlan),
        MirrorsPlan.to_commands,
        apart=True,
    ),
    roster=Roster("mirrors", STATES, statuses, HEADINGS, row_of, gauges_of, relies_on),
    counters={"mirror_forks": ("forks", PROTOCOL)},
    gauge_metrics=GAUGES,
    health=HEALTH,
)
