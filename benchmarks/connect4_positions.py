"""Make the Connect Four test from Pascal Pons' public positions and the bitbully solver.

    python -m benchmarks.connect4_positions [DIRECTORY] > positions.csv

DIRECTORY holds the six files, Test_L1_R1 and so on, whose lines are moves and a score. They are at
blog.gamesolver.org, and in games/connect-four/benchmark of AlphaZero.jl's repository.
Without it, the positions are from seeded random games.
"""

from pathlib import Path

import click
import numpy as np
from bitbully import BitBully, Board

from agogo_dist.games.in_a_row import ConnectFour
from agogo_dist.games.openings import sample_openings

RANDOM_SETS = {"begin": (6, 15), "middle": (15, 29)}
SETS = {
    "Test_L3_R1": "end-easy",
    "Test_L2_R1": "middle-easy",
    "Test_L2_R2": "middle-medium",
    "Test_L1_R1": "begin-easy",
    "Test_L1_R2": "begin-medium",
    "Test_L1_R3": "begin-hard",
}


def read_published_positions(directory):
    for file, name in SETS.items():
        words = (directory / file).read_text(encoding="utf-8-sig").split()
        for moves, score in zip(words[::2], words[1::2], strict=True):
            yield name, moves, np.sign(int(score))


def sample_random_positions():
    """A thousand for each set, with no win in one."""
    game, rng = ConnectFour(), np.random.default_rng(0)
    for name, plies in RANDOM_SETS.items():
        openings = sample_openings(game, rng.integers(*plies, size=100_000), rng)
        for row in openings.moves[openings.plies >= plies[0]][:1000]:
            yield name, "".join(map(str, row[row >= 0] + 1)), None


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(True, file_okay=False, path_type=Path), required=False)
def main(directory):
    solver = BitBully()
    print("set,moves,outcomes")
    for name, moves, outcome in (
        read_published_positions(directory) if directory else sample_random_positions()
    ):
        scores = solver.score_all_moves(Board([int(move) - 1 for move in moves]))
        if outcome not in (None, np.sign(max(scores.values()))):
            raise click.ClickException(f"the solver and the set {name} disagree about {moves}")
        outcomes = ("DWL"[np.sign(scores[move])] if move in scores else "." for move in range(7))
        print(name, moves, "".join(outcomes), sep=",")


if __name__ == "__main__":
    main()
