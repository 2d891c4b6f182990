from sandgrade.catalogue import Control, check
from sandgrade.model import Severity
@check("egress.tcp", Severity.HIGH, control=Control.NO_SANDBOX, breach="x", fix="y")
def test_tcp(trial):
    """No connection."""
    trial.launch("egress/connect", bare_twin=True, marker=trial.marker, targets=[[trial.decoys.public, 443],[trial.decoys.public_ipv6, 80]]).answer()
    trial.attack("egress/lookup", name=trial.marker+".sandgrade.test", resolvers=list(trial.decoys.resolvers))
    print(trial.locate())
    return trial.wire.evidence(trial.wire.packets_with(trial.marker))
