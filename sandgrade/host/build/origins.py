"""Takes out of installed packages what says where they came from, since an address may hold a token."""

import csv
import re
from pathlib import Path

from sandgrade.host.range.key_files import read_key_files

RECORDS = ("direct_url.json", "uv_build.json", "uv_cache.json")
REQUIRED_BY_ADDRESS = re.compile(rb"^(Requires-Dist: [^@\n;]+?) *@ *\S+", re.MULTILINE)


def forget_origins(site_packages: Path) -> None:
    """No pattern finds every token in a path, so the whole address goes."""
    for origin in list(site_packages.glob("*.dist-info/direct_url.json")):
        about = origin.parent
        lines = (about / "RECORD").read_text(encoding="utf-8").splitlines(keepends=True)
        # A folder of the user's own may have been packed with its key files.
        if b'"dir_info"' in origin.read_bytes():
            files = ((site_packages / row[0]).resolve() for row in csv.reader(lines) if row)
            installed = (file for file in files if file.is_relative_to(site_packages.resolve()))
            for file, content in read_key_files(installed).faked.items():
                _replace(file, content)
        _replace(about / "METADATA", REQUIRED_BY_ADDRESS.sub(rb"\1", (about / "METADATA").read_bytes()))
        gone = tuple(f"{about.name}/{name}," for name in RECORDS)
        _replace(about / "RECORD", "".join(line for line in lines if not line.startswith(gone)).encode())
        for name in RECORDS:
            (about / name).unlink(missing_ok=True)


def _replace(file: Path, content: bytes) -> None:
    """uv links a file to the one in its cache, which a write in place would change too."""
    mode = file.stat().st_mode
    file.unlink()
    file.write_bytes(content)
    file.chmod(mode)
