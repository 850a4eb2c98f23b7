"""A script that replaces Ray's dashboard agent, which the raylet requires and a run never uses."""

import argparse
import sys

from ray import _raylet

PORT_NAMES = "METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"
NO_PORT = -1


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--session-dir")
    parser.add_argument("--node-id")
    options, _ = parser.parse_known_args()
    for name in PORT_NAMES:  # the raylet waits for each
        port_name = getattr(_raylet, f"{name}_PORT_NAME")
        _raylet.persist_port(options.session_dir, options.node_id, port_name, NO_PORT)  # type: ignore[attr-defined]
    sys.stdin.read()  # until the raylet exits


if __name__ == "__main__":
    main()
