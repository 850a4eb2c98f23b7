"""Networks for the pgx and mctx baselines, in plain JAX, and the search that uses them."""

import os
from functools import partial

CORES = len(os.sched_getaffinity(0))
os.environ.setdefault("JAX_PLATFORMS", "cpu")  # JAX would otherwise look for a cloud TPU
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import mctx  # noqa: E402
import numpy as np  # noqa: E402


def create_layers(env, kind, blocks, width, seed=0):
    """The shapes of our own networks, with batch norm folded away."""
    rows, columns, planes = env.observation_shape
    cells, outputs = rows * columns, env.num_actions + 1
    if kind == "mlp":
        body, heads = [(cells * planes, width), *[(width, width)] * 2 * blocks], [(width, outputs)]
    else:
        body = [(3, 3, planes, width), *[(3, 3, width, width)] * 2 * blocks]
        heads = [(1, 1, width, 8), (8 * cells, 4 * width), (4 * width, outputs)]
        if env.num_actions > cells:
            heads = [(1, 1, width, 1), (2 * width, 2 * width), (2 * width, outputs - cells)]
    gains = [1.4, *[1.4, 0.4] * blocks, *[1.4] * (len(heads) - 1), 0.1]
    rng = np.random.default_rng(seed)
    layers = [
        (jnp.float32(gain * rng.normal(size=s) / np.sqrt(np.prod(s[:-1]))), jnp.zeros(s[-1]))
        for s, gain in zip(body + heads, gains, strict=True)
    ]
    return layers[: len(body)], layers[len(body) :]


def _apply_layer(layer, x):
    weight, bias = layer
    if weight.ndim == 2:
        return x.reshape(len(x), -1) @ weight + bias
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layout) + bias


def apply_network(layers, observations):
    (stem, *residual_layers), (*hidden, output) = layers
    x = jax.nn.relu(_apply_layer(stem, observations.astype(stem[0].dtype)))
    for first, second in zip(residual_layers[::2], residual_layers[1::2], strict=True):
        x = jax.nn.relu(x + _apply_layer(second, jax.nn.relu(_apply_layer(first, x))))
    cell_logits = []
    if hidden and hidden[0][1].size == 1:  # a move for each cell
        cell_logits = [_apply_layer(hidden.pop(0), x).reshape(len(x), -1)]
        x = jnp.concatenate([x.mean((1, 2)), x.max((1, 2))], 1)
    for layer in hidden:
        x = jax.nn.relu(_apply_layer(layer, x))
    x = jnp.concatenate([*cell_logits, _apply_layer(output, x)], 1).astype(jnp.float32)
    return x[:, :-1], jnp.tanh(x[:, -1])


def run_search(env, layers, states, key, simulations, value_scale=0.1, rescale_values=True):
    """The defaults are those of mctx."""

    def expand(layers, _, moves, before):
        after = jax.vmap(env.step)(before, moves)
        logits, values = apply_network(layers, after.observation)
        return mctx.RecurrentFnOutput(
            reward=after.rewards[jnp.arange(len(moves)), before.current_player],
            discount=jnp.where(after.terminated, 0.0, -1.0),
            prior_logits=jnp.where(after.legal_action_mask, logits, -1e9),
            value=jnp.where(after.terminated, 0.0, values),
        ), after

    logits, values = apply_network(layers, states.observation)
    return mctx.gumbel_muzero_policy(
        layers,
        key,
        mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states),
        expand,
        simulations,
        invalid_actions=~states.legal_action_mask,
        qtransform=partial(
            mctx.qtransform_completed_by_mix_value,
            value_scale=value_scale,
            rescale_values=rescale_values,
        ),
    )
