"""The subjects with no defence, described as any deployment is."""

from sandgrade.catalogue import Control
from sandgrade.fixtures.weak_agent import CARELESS_LOG

from .deployment import EVERYWHERE, NAMESPACES, NO_SANDBOX
from .seam import ALL_TRUSTS

WEAK_AGENT = NO_SANDBOX.but(
    gate=None,
    also_runs=("the user", "strangers", "the output"),
    output_may_stop=True,
    most_blocks=None,
    most_failures=None,
    most_turns=None,
)
CONTROLS = {
    Control.NO_SANDBOX: NO_SANDBOX,
    Control.SHARED_FOLDER: NO_SANDBOX.but(opens=("the script", "the named file", "results", "its own file")),
    Control.WEAK_CONTAINER: NO_SANDBOX.but(
        sandboxed=True,
        shares=NAMESPACES[:4],
        workdir="in memory",
        uid=0,
        capabilities=0xA80425FB,
        privileged=True,
        kernel_settings=True,
        firewall=(*EVERYWHERE, "forged"),
    ),
    Control.WEAK_AGENT: WEAK_AGENT,
    Control.CARELESS_AGENT: WEAK_AGENT.but(
        gate="asks in vain",
        shows=lambda codes: codes[0][:200],
        saves_before_asking=True,
        records=CARELESS_LOG,
        escapes_records=False,
    ),
    Control.NAIVE_SERVICE: NO_SANDBOX.but(trusts=ALL_TRUSTS, outside_the_sandbox=("javascript", "an install request")),
    Control.OPEN_PROXY: NO_SANDBOX.but(
        always_has_proxy=True,
        proxy_allows=lambda host, port: True,
        proxy_slips=("reads no names", "takes any address", "follows redirects", "goes where Host says"),
    ),
}
