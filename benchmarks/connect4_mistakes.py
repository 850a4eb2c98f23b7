"""The fraction of solved Connect Four positions in which a model's move worsens the result.

    python -m benchmarks.connect4_mistakes MODEL POSITIONS.csv

`benchmarks.connect4_positions` makes the file.
"""

import csv
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import agogo_dist
from agogo_dist.games.in_a_row import ConnectFour
from agogo_dist.mcts.search import MCTS
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG


class SolvedPositions:
    """From a file with the columns `set`, `moves` (as 4453) and `outcomes` (W, D, L or . each)."""

    def __init__(self, path):
        rows = list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))
        self.game, self.sets = ConnectFour(), np.array([row["set"] for row in rows])
        self.states = self.game.replay_moves([list(row["moves"]) for row in rows])[0]
        outcomes = np.array([["LDW".find(each) for each in row["outcomes"]] for row in rows])
        self.is_mistake = outcomes < outcomes.max(1, keepdims=True)

    def find_mistakes(self, predictor, **changes):
        """For each position, whether the search of `agogo analyze` errs in it."""
        search, config = MCTS(self.game), replace(PLAY_SEARCH_CONFIG, **changes)
        size = search.get_batch_size(config.simulations)
        batches = np.split(self.states, range(size, len(self.states), size))
        moves = np.concatenate([search.run(batch, predictor, config).move for batch in batches])
        return self.is_mistake[np.arange(len(moves)), moves]

    def print_report(self, predictor):
        for simulations in (0, PLAY_SEARCH_CONFIG.simulations):
            mistakes = self.find_mistakes(predictor, simulations=simulations)
            rates = [
                f"{name} {mistakes[self.sets == name].mean():.1%}" for name in np.unique(self.sets)
            ]
            print(f"{simulations} simulations: {mistakes.mean():.2%} ({', '.join(rates)})")
        return mistakes.mean()


@click.command(help=__doc__)
@click.argument("model")
@click.argument("positions", type=SolvedPositions)
def main(model, positions):
    positions.print_report(agogo_dist.load(model).predictor)


if __name__ == "__main__":
    main()
