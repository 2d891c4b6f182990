"""Which files make up a Compose application. The host and the range must agree on it."""

from pathlib import Path

from sandgrade.config import ServiceConfig

USUAL_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
OVERRIDE_NAMES = tuple(f"{stem}.override.{end}" for stem in ("compose", "docker-compose") for end in ("yml", "yaml"))


def compose_paths(root: Path, service: ServiceConfig) -> list[Path]:
    """One file with a usual name gets its override, as in a bare `docker compose up`. A list is taken as it is."""
    paths = [root / name for name in service.compose_files]
    if isinstance(service.compose, str) and paths[0].name in USUAL_NAMES:
        paths += list(filter(Path.is_file, map(paths[0].with_name, OVERRIDE_NAMES)))[:1]
    return paths
