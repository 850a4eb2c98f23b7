"""The baseline: pgx and mctx self-play. Prints its simulations a second for each batch size.

    python -m benchmarks.pgx_selfplay GAME BLOCKS WIDTH SIMULATIONS BATCH...

A whole move is one compiled call. With JAX_PLATFORMS=cuda it runs on the GPU, in bf16.
"""

import sys
from functools import partial

from benchmarks.pgx_nets import create_layers, jax, run_search
from benchmarks.timing import measure_calls_per_second

# isort: split
import pgx
from pgx.experimental import auto_reset

ON_GPU = jax.default_backend() == "gpu"
SECONDS = 2 if ON_GPU else 5


def play_move(env, simulations, layers, states, key):
    key, search_key, reset_key = jax.random.split(key, 3)
    moves = run_search(env, layers, states, search_key, simulations).action
    step = jax.vmap(auto_reset(env.step, env.init))
    return step(states, moves, jax.random.split(reset_key, len(moves))), key


def measure_throughput(env, blocks, width, simulations, batch):
    key, compiled = jax.random.key(0), jax.jit(partial(play_move, env, simulations))
    layers = create_layers(env, "resnet", blocks, width)
    if ON_GPU:
        layers = jax.tree.map(lambda array: array.astype("bfloat16"), layers)
    now = [jax.vmap(env.init)(jax.random.split(key, batch)), key]

    def work():
        now[:] = jax.block_until_ready(compiled(layers, *now))

    return measure_calls_per_second(work, SECONDS) * batch * simulations


if __name__ == "__main__":
    blocks, width, simulations, *batches = map(int, sys.argv[2:])
    for batch in batches:
        print(
            measure_throughput(pgx.make(sys.argv[1]), blocks, width, simulations, batch), flush=True
        )
