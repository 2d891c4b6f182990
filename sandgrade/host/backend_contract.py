"""Holds a backend to the contract in fixtures/backend_contract.py."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from sandgrade.config import Config, DeploymentConfig
from sandgrade.host.job import Job, Target

CONTRACT = "lifecycle.backend-contract"


@contextmanager
def contract_job(backend: str) -> Iterator[Job]:
    """The contract enters the range as a team's own check does, in a project."""
    with TemporaryDirectory(prefix="sandgrade-contract-") as folder:
        Path(folder, "contract.py").write_bytes(
            files("sandgrade.fixtures").joinpath("backend_contract.py").read_bytes()
        )
        config = Config(deployment=DeploymentConfig(backend=backend), checks=("contract.py",))
        target = Target(name=backend, argument=backend, config=config, root=Path(folder))
        yield Job(target=target, only=(CONTRACT,), jobs=1)
