"""A 9-lambda sweep on Adult as one stack, against a plain PyTorch DataLoader loop.

Both train the same networks with the same batch size, epochs and threads, and both share one
encoder pass between the two updates. Only training is timed.
"""

import argparse
import itertools
import json
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from attrveil import AdversarialHider
from attrveil.api.fitting import training_data
from attrveil.api.workspace import FOR_AUDIT, open_workspace
from attrveil.hiders.adversarial import BATCH_SIZE, ENCODER_WIDTH, HEAD_WIDTH, LEARNING_RATE
from attrveil.io.opening import ADULT_PATH


def mlp(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


def plain_loop(task, hider, weight, device):
    rows = TensorDataset(*map(torch.tensor, (task.x, task.keep[0].codes, task.hide[0].codes)))
    encoder = mlp(task.x.shape[1], ENCODER_WIDTH, hider.dim).append(nn.Tanh()).to(device)
    target, adversary = (mlp(hider.dim, HEAD_WIDTH, 2).to(device) for _ in range(2))
    defence = torch.optim.Adam([*encoder.parameters(), *target.parameters()], LEARNING_RATE)
    attack = torch.optim.Adam(adversary.parameters(), LEARNING_RATE)
    for _ in range(hider.epochs):
        for batch in DataLoader(rows, BATCH_SIZE, shuffle=True, drop_last=True):
            x, y, p = (each.to(device) for each in batch)
            z = encoder(x)
            attack.zero_grad()
            cross_entropy(adversary(z.detach()), p).backward()
            attack.step()
            guess = adversary(z)
            entropy = -(guess.softmax(1) * guess.log_softmax(1)).sum(1).mean()
            privacy = -cross_entropy(guess, p) - hider.alpha * entropy
            defence.zero_grad()
            (weight * privacy + (1 - weight) * cross_entropy(target(z), y)).backward()
            defence.step()


def seconds(work, device):
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def stack_flops(task, hider):
    """Forward, weight-gradient and input-gradient products, counting only those that are run."""
    widths = (task.x.shape[1], ENCODER_WIDTH, hider.dim, HEAD_WIDTH, 2)
    first, second, third, fourth = (a * b for a, b in itertools.pairwise(widths))
    encoder, target = 2 * first + 3 * second, 3 * (third + fourth)
    adversary = (2 * third + 3 * fourth) + 2 * (third + fourth)
    rows = hider.epochs * (len(task.x) // BATCH_SIZE) * BATCH_SIZE
    return 2 * (encoder + target + adversary) * rows * len(hider.ladder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    workspace = open_workspace(ADULT_PATH, "income", "sex", {"split": "split"})
    task = training_data(workspace, workspace.split(FOR_AUDIT).train, needs_vectors=True).task
    hider = AdversarialHider(epochs=arguments.epochs, adversary_steps=1, device=arguments.device)
    warm_up = AdversarialHider(epochs=1, device=arguments.device)
    warm_up.candidates(task, hider.ladder)
    plain_loop(task, warm_up, 0.5, device)
    stacked = seconds(lambda: hider.candidates(task, hider.ladder), device)
    plain = seconds(
        lambda: [plain_loop(task, hider, each, device) for each in hider.ladder], device
    )
    side = 8_192 if device.type == "cuda" else 2_048
    square = torch.randn(side, side, device=device)
    peak = 2 * side**3 / min(seconds(lambda: square @ square, device) for _ in range(6))
    figures = {
        "ratio": plain / stacked,
        "stacked_seconds": stacked,
        "plain_seconds": plain,
        "share_of_peak": stack_flops(task, hider) / stacked / peak,
        "peak_gflops": peak / 1e9,
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
    }
    print(json.dumps(figures, indent=None if arguments.json else 1))


if __name__ == "__main__":
    main()
