"""Check the CUDA paths against fp32 on the CPU, and time them against eager torch. Needs no Ray.

python -m benchmarks.gpu
"""

import sys
from dataclasses import replace

import numpy as np
import torch

from agogo_dist.config.network import NetConfig
from agogo_dist.config.schema import LearnerConfig, SearchConfig, SelfPlayConfig
from agogo_dist.games.registry import create_game
from agogo_dist.inference.backend import TorchBackend
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.learner.learner import Learner
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.networks.losses import compute_losses
from agogo_dist.networks.unpack import Unpacker
from agogo_dist.replay.buffer import ReplayBuffer
from agogo_dist.selfplay.worker import SelfPlayWorker
from benchmarks.timing import measure_calls_per_second

CPU, GPU = torch.device("cpu"), torch.device("cuda")
CONNECT_FOUR = create_game("connect4", rows=6, columns=7, k=4)
CASES = [
    (CONNECT_FOUR, NetConfig("mlp", 3, 256)),
    (CONNECT_FOUR, NetConfig("resnet", 5, 64)),
    (create_game("mnk", rows=9, columns=9, k=5), NetConfig("resnet", 6, 96)),
    (create_game("go", size=9), NetConfig("resnet", 6, 96)),
]
TOLERANCE = 0.03  # bf16 keeps 8 bits
STEPS = 20


def create_filled_buffer(game):
    def submit_request(inputs):
        return lambda: InferenceResult(np.zeros((len(inputs), game.encoding.moves + 1), np.float32))

    rng = np.random.default_rng(0)
    config = SelfPlayConfig(games=128)
    selfplay = SelfPlayWorker(
        game, CachedPredictor(game, submit_request), SearchConfig(), config, rng
    )
    buffer = ReplayBuffer(game.encoding, rng)
    while len(buffer) < 10_000:
        if (games := selfplay.play(0.2)) is not None:
            buffer.add(games)
    return buffer


def create_learner(device, game, architecture, config):
    weights = get_weights(architecture.build())
    return Learner(
        architecture, game.symmetries(), config, weights, np.random.default_rng(0), device
    )


def compute_relative_error(actual, expected):
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def measure_errors(game, architecture, buffer):
    """The largest relative errors of the backend (before and after `load`) and of the losses."""
    loss_errors = []
    for optimizer in ("sgd", "adamw", "muon"):
        config = LearnerConfig(batch_size=128, optimizer=optimizer)
        reference, learner = (create_learner(d, game, architecture, config) for d in (CPU, GPU))
        for phase in range(3):
            if phase == 2:  # as a resumed run does
                state, devices = learner.get_state(), (CPU, GPU)
                reference, learner = (
                    create_learner(d, game, architecture, config) for d in devices
                )
                learner.restore(state)
                reference.restore(state)
            reference._dtype = torch.float32
            samples = buffer.sample(STEPS * config.batch_size)
            losses = [np.array([*each.train(samples).values()]) for each in (learner, reference)]
            loss_errors.append(compute_relative_error(*losses))

    output_errors, inputs = [], buffer.sample(1000).inputs
    backend = TorchBackend(architecture, get_weights(architecture.build()), GPU)
    for weights in (get_weights(architecture.build()), learner.get_candidate()):
        backend.load(weights)
        with torch.no_grad():
            outputs = architecture.build(weights).eval()(unpack_inputs(game, inputs, CPU)[0])
        expected = torch.column_stack(outputs[:2]).numpy()
        output_errors += [
            compute_relative_error(backend(inputs[:n]), expected[:n]) for n in (37, 1000)
        ]
    return max(output_errors), max(loss_errors)


def unpack_inputs(game, inputs, device):
    flat, legal = Unpacker(game.encoding, device, torch.float32)(
        torch.tensor(inputs, device=device)
    )
    return flat.reshape(-1, *game.encoding.shape), legal


def time_backend(game, architecture, buffer, batch_size):
    """From NumPy to NumPy. Eager torch receives unpacked observations."""
    net, inputs = architecture.build().to(GPU).eval(), buffer.sample(batch_size).inputs
    backend = TorchBackend(architecture, get_weights(net), GPU)
    observations = unpack_inputs(game, inputs, CPU)[0].contiguous()

    def run_eager():
        with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
            return [part.float().numpy(force=True) for part in net(observations.to(GPU))[:2]]

    return batch_size * measure_calls_per_second(
        lambda: backend(inputs)
    ), batch_size * measure_calls_per_second(run_eager)


def time_learner(game, architecture, buffer, batch_size):
    """Both with AdamW. Eager torch does no augmentation, and has its batch on the GPU already."""
    config = LearnerConfig(batch_size=batch_size, optimizer="adamw")
    samples, net = buffer.sample(STEPS * batch_size), architecture.build().to(GPU)
    observations, legal = unpack_inputs(game, samples.inputs[:batch_size], GPU)
    targets = [torch.tensor(column[:batch_size], device=GPU) for column in samples[1:]]
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)

    def run_eager():
        for _ in range(STEPS):
            with torch.autocast("cuda", torch.bfloat16):
                outputs = net(observations)[:2]
            optimizer.zero_grad()
            sum(compute_losses(outputs, legal, targets, game.encoding).values()).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), config.clip_at)
            optimizer.step()
        torch.cuda.synchronize()

    adamw = create_learner(GPU, game, architecture, config)
    muon = create_learner(GPU, game, architecture, replace(config, optimizer="muon"))
    functions = lambda: adamw.train(samples), run_eager, lambda: muon.train(samples)
    return [STEPS * batch_size * measure_calls_per_second(each) for each in functions]


def main():
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA GPU, and a build of torch that can use it.")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    errors = []
    for game, net in CASES:
        architecture, buffer = Architecture(game.encoding, net), create_filled_buffer(game)
        errors += measure_errors(game, architecture, buffer)
        print(f"\n{game}, {net.kind} {net.blocks} x {net.width}")
        print(f"  error against fp32: server {errors[-2]:.4f}, learner {errors[-1]:.4f}")
        for batch_size in (256, 1024, 4096):
            rate, eager = time_backend(game, architecture, buffer, batch_size)
            print(f"  server, batch {batch_size}: {rate:,.0f}/s, {rate / eager:.1f} times eager")
        for batch_size in (256, 1024):
            rate, eager, muon = time_learner(game, architecture, buffer, batch_size)
            print(
                f"  learner, batch {batch_size}: {rate:,.0f}/s, {rate / eager:.1f} times eager;"
                f" with Muon {muon:,.0f}/s"
            )
    if not all(error < TOLERANCE for error in errors):
        sys.exit(f"An error is above {TOLERANCE}.")


if __name__ == "__main__":
    main()
