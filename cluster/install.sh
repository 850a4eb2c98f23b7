#!/usr/bin/env bash
# Installs this checkout on a node, and puts it on the path of the shells that Ray opens.
# Arguments are more packages, such as boto3 or open_spiel.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=~/.agogo-venv
uv=$("${PYTHON:-python3}" cluster/get_uv.py .uv)
# uv reads .python-version, and downloads that Python if the node lacks it.
[ -d "$venv/lib/python$(< .python-version)" ] || "$uv" venv --quiet --clear --seed "$venv"
rm -rf build
"$uv" pip install --quiet --python "$venv" --compile-bytecode --constraint constraints.txt \
  --reinstall-package agogo-dist . "$@"

# A node installed later may get a later patch release of Python, which Ray refuses by default.
for line in "source $venv/bin/activate" "export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor"; do
  grep -qsxF "$line" ~/.bashrc || echo "$line" >> ~/.bashrc
done
