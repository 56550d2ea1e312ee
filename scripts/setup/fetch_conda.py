"""Downloads one conda-forge package, checks it and unpacks it.

Usage: fetch_conda.py SUBDIR/FILE SHA256 DESTINATION
"""

import asyncio
import hashlib
import os
import sys

from rattler import Channel
from rattler.networking import Client
from rattler.package_streaming import download_to_writer, extract

MEGABYTE = 1_000_000


class Download:
    """Writes to a file while hashing and showing progress."""

    def __init__(self, file, label):
        self.file = file
        self.label = label
        self.hash = hashlib.sha256()
        self.size = 0

    def write(self, chunk):
        self.file.write(chunk)
        self.hash.update(chunk)
        before, self.size = self.size, self.size + len(chunk)
        if sys.stderr.isatty() and before // MEGABYTE != self.size // MEGABYTE:
            self.show("\r")
        return len(chunk)

    def show(self, end):
        print(f"  {self.label}  {self.size / MEGABYTE:.1f} MB", end=end, file=sys.stderr, flush=True)


async def fetch(name, sha256, destination):
    url = f"{Channel('conda-forge').base_url.rstrip('/')}/{name}"
    archive = f"{destination}.conda"
    with open(archive, "wb") as file:
        download = Download(file, os.path.basename(name))
        await download_to_writer(Client(), url, download)
    download.show("\n")
    if download.hash.hexdigest() != sha256:
        raise ValueError(f"its SHA-256 is {download.hash.hexdigest()}, not the pinned {sha256}")
    extract(archive, destination)
    os.remove(archive)


def main():
    status = 0
    try:
        asyncio.run(fetch(*sys.argv[1:]))
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        print(f"Could not fetch {sys.argv[1]} from conda-forge: {error}", file=sys.stderr, flush=True)
        status = 1
    # rattler's threads can call into Python while it shuts down, which crashes it.
    os._exit(status)


main()
