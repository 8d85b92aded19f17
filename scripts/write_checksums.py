"""Writes the checksums that `crackgauge data fetch` verifies, from the public sets under $CRACKGAUGE_DATA.

python scripts/write_checksums.py
"""

from crackgauge.labels.fetching import CHECKSUMS, UPSTREAMS, checksum, files_in
from crackgauge.storage import read_json, write_json

NOT_UPSTREAMS = {"data.yaml", "LICENSE"}  # rewritten or renamed


def checksums_by_folder(path):
    if path.is_file():
        return {".": " ".join(checksum(*file) for file in files_in(path))}
    files = [file for file in sorted(path.rglob("*")) if file.is_file() and file.name not in NOT_UPSTREAMS]
    return {
        folder.relative_to(path).as_posix(): " ".join(
            checksum(file.name, file.read_bytes()) for file in files if file.parent == folder
        )
        for folder in sorted({file.parent for file in files})
    }


if __name__ == "__main__":
    found = {name: checksums_by_folder(upstream.path) for name, upstream in UPSTREAMS.items() if upstream.path.exists()}
    write_json(CHECKSUMS, (read_json(CHECKSUMS) if CHECKSUMS.exists() else {}) | found)
