"""The `agogo` console script. It handles Ctrl-C before it imports the commands."""

from agogo_dist.cli.failure import install_interrupt_handler


def main() -> None:
    install_interrupt_handler()
    from agogo_dist.cli.main import main

    main()
