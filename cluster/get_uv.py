"""Prints the path of uv, having installed it into the given directory if it is not on the PATH.

This runs on the system's Python, which may be older than the project's and may have no pip.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from html import unescape
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen


def download_pip(directory: str) -> Path:
    """Returns the newest pip wheel of the package index. Python can run it without installing."""
    index_url = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/pip/"
    with urlopen(index_url, timeout=60) as response:
        links = re.findall(r'href="([^"]*pip-([\d.]+)-py3-[^"]*)"', response.read().decode())
    link, _ = max(links, key=lambda link: [int(part) for part in link[1].split(".")])
    wheel = Path(directory, "pip.whl")
    with urlopen(urljoin(index_url, unescape(link)), timeout=60) as response:
        wheel.write_bytes(response.read())
    return wheel


def install_uv(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        has_pip = importlib.util.find_spec("pip")
        pip = ["-m", "pip"] if has_pip else [download_pip(temporary) / "pip"]
        options = ["--quiet", "--upgrade", "--only-binary=:all:", f"--target={directory}"]
        subprocess.run([sys.executable, *pip, "install", *options, "uv"], stdout=2, check=True)


if __name__ == "__main__":
    uv_directory = Path(sys.argv[1]).absolute()
    uv = Path(shutil.which("uv") or uv_directory / "bin" / "uv")
    if not uv.exists():
        install_uv(uv_directory)
    print(uv)
