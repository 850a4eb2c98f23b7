"""The baseline trainer: Gumbel AlphaZero for Connect Four on pgx and mctx, with a device a core.

    python -m benchmarks.pgx_trainer POSITIONS.csv

The defaults are the best found. Our search measures its network, so that only training is compared.
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np

from agogo_dist.mcts.predictor import Prediction
from benchmarks import curves
from benchmarks.connect4_mistakes import SolvedPositions
from benchmarks.pgx_nets import CORES, apply_network, create_layers, jax, jnp, run_search

# isort: split
import optax
import pgx

ENV = pgx.make("connect_four")
ROUND_MOVES, OPENINGS = 64, 100_000
WINDOW, WINDOW_GROWTH = 20_000, 0.5


def sample_opening(max_plies, key):
    """Without them, it meets few positions like those of the test."""

    def move(state, step):
        logits = jnp.where(state.legal_action_mask, 0, -jnp.inf)
        after = ENV.step(state, jax.random.categorical(jax.random.fold_in(key, step), logits))
        return where((step < length) & ~after.terminated, after, state), None

    length = jax.random.randint(key, (), 0, max_plies + 1)
    return jax.lax.scan(move, ENV.init(key), jnp.arange(max_plies))[0]


def where(condition, state, otherwise):
    return jax.tree.map(partial(jnp.where, condition), state, otherwise)


def play_round(searching, openings, layers, states, key):
    def move(states, key):
        search_key, opening_key = jax.random.split(key)
        found, games = searching(layers, states, search_key), len(states.terminated)
        after = jax.vmap(ENV.step)(states, found.action)
        reward = after.rewards[jnp.arange(games), states.current_player]
        rows = jax.random.randint(opening_key, (games,), 0, OPENINGS)
        fresh = jax.tree.map(lambda part: part[rows], openings)
        record = states.observation, found.action_weights, reward, after.terminated
        return jax.vmap(where)(after.terminated, fresh, after), record

    return jax.lax.scan(move, states, jax.random.split(key, ROUND_MOVES))


def learn(optimizer, layers, state, batch, rate):
    def loss(layers, observations, policy, value):
        logits, values = apply_network(layers, observations)
        return (optax.softmax_cross_entropy(logits, policy) + (values - value) ** 2).mean()

    updates, state = optimizer.update(jax.grad(loss)(layers, *batch), state, layers)
    return jax.tree.map(lambda weight, update: weight + rate * update, layers, updates), state


class Replay:
    """A position joins when its game ends. Samples are mirrored at random."""

    def __init__(self, rng):
        self.rng, self.seen, self._open, self._kept = rng, 0, [], []

    def add(self, record):
        record = [np.concatenate(np.asarray(part), axis=1) for part in record]  # [moves, games]
        observations, policy, reward, ended = _concatenate(self._open, record)
        values = np.full((len(reward) + 1, reward.shape[1]), np.nan, np.float32)
        for move in reversed(range(len(reward))):
            values[move] = np.where(ended[move], reward[move], -values[move + 1])
        is_new = ~np.isnan(values[:-1])
        is_new[:-ROUND_MOVES] &= ended[:-ROUND_MOVES][::-1].cumsum(0)[::-1] == 0
        self._open, self.seen = record, self.seen + is_new.sum()
        new = [part[is_new] for part in (observations, policy, values[:-1])]
        window = int(WINDOW + WINDOW_GROWTH * self.seen)
        self._kept = [part[-window:] for part in _concatenate(self._kept, new)]

    def sample(self, count):
        rows = self.rng.integers(len(self._kept[0]), size=count)
        observations, policy, value = (part[rows] for part in self._kept)
        observations[::2], policy[::2] = observations[::2, :, ::-1], policy[::2, ::-1]
        return observations, policy, value


def _concatenate(old, new):
    return [np.concatenate(pair) for pair in zip(old, new, strict=True)] if old else new


def create_predictor(game, layers):
    forward = jax.jit(partial(apply_network, layers))

    def predict(leaves):
        stones = game.get_observations(leaves.states)[:, :2, ::-1].transpose(0, 2, 3, 1)
        padding = [(0, -len(stones) % 512), *[(0, 0)] * 3]  # JAX compiles for each size
        outputs = forward(np.pad(stones, padding))
        return Prediction(*(np.asarray(part)[: len(stones)] for part in outputs))

    return predict


@click.command(help=__doc__)
@click.argument("positions", type=SolvedPositions)
@click.option("--minutes", default=10.0)
@click.option("--net", default=("mlp", 2, 128), type=(str, int, int), help="Kind, blocks, width.")
@click.option("--games", default=64, help="At once, on each core.")
@click.option("--opening", default=20, help="Maximum random opening moves.")
@click.option("--simulations", default=16)
@click.option("--batch", default=512)
@click.option("--rate", default=0.004)
@click.option("--reuse", default=12.0)
@click.option("--value-scale", default=0.3)
@click.option(
    "--rescale-values/--raw", default=False, help="Whether values are rescaled to [0, 1]."
)
@click.option("--seed", default=1)
@click.option("--curve", type=Path, help="Add strength against time to this file.")
def main(positions, minutes, net, games, opening, batch, rate, reuse, seed, curve, **searching):
    started, key = time.monotonic(), jax.random.key(seed)
    optimizer = optax.chain(optax.clip_by_global_norm(2), optax.adamw(1, weight_decay=0.05))
    layers = create_layers(ENV, *net, seed)
    state = optimizer.init(layers)
    states = jax.pmap(jax.vmap(ENV.init))(jax.random.split(key, (CORES, games)))
    openings = jax.jit(jax.vmap(partial(sample_opening, opening)))(jax.random.split(key, OPENINGS))
    searching = partial(run_search, ENV, **searching)
    play = jax.pmap(partial(play_round, searching, openings), in_axes=(None, 0, 0))
    # On one device, whose threads use all cores: XLA's sum over CPU devices can deadlock.
    step = jax.jit(partial(learn, optimizer))
    replay, samples, kept = Replay(np.random.default_rng(seed)), 0, {}
    while (progress := (time.monotonic() - started) / (60 * minutes)) < 1:
        key, round_key = jax.random.split(key)
        states, record = play(layers, states, jax.random.split(round_key, CORES))
        replay.add(record)
        while samples < reuse * replay.seen:
            samples += batch
            factor = min(1.0, samples / batch / 30, max(0.03, 2 * (1 - progress)))
            layers, state = step(layers, state, replay.sample(batch), rate * factor)
        fraction = min(each for each in curves.TIME_FRACTIONS if each > progress)
        kept[fraction] = layers
    print(f"{replay.seen:,} positions, {samples // batch:,} steps")
    positions.print_report(create_predictor(positions.game, kept[1]))
    for fraction, layers in kept.items() if curve else ():
        mistakes = positions.find_mistakes(create_predictor(positions.game, layers)).mean()
        curves.append_point(curve, "pgx and mctx", minutes * fraction, mistakes)


if __name__ == "__main__":
    main()
