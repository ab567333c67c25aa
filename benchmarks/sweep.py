"""A 9-lambda sweep on Adult as one stack, against a plain PyTorch DataLoader loop.

Both train the same networks with the same batch size, epochs, steps and threads, and both share
one encoder pass between the updates. Only training is timed, on a GPU if there is one.
"""

import time

import torch
from journal import run_cases
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from attrveil import AdversarialHider, defender_loss
from attrveil.api.fitting import training_data
from attrveil.api.workspace import FOR_AUDIT, open_workspace
from attrveil.hiders import adversarial
from attrveil.io.opening import ADULT_PATH
from attrveil.nn.device import resolve_device


def mlp(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


def plain_loop(task, hider, weight, device):
    rows = TensorDataset(*map(torch.tensor, (task.x, task.keep[0].codes, task.hide[0].codes)))
    encoder = mlp(task.x.shape[1], adversarial.ENCODER_WIDTH, hider.dim).append(nn.Tanh())
    target, adversary = (mlp(hider.dim, adversarial.HEAD_WIDTH, 2).to(device) for _ in range(2))
    defenders = [*encoder.to(device).parameters(), *target.parameters()]
    defence = torch.optim.AdamW(defenders, adversarial.DEFENDER_RATE, (0.0, 0.999))
    attack = torch.optim.AdamW(adversary.parameters(), adversarial.ADVERSARY_RATE, (0.0, 0.999))
    for _ in range(hider.epochs):
        for batch in DataLoader(rows, adversarial.BATCH_SIZE, shuffle=True, drop_last=True):
            x, y, p = (each.to(device) for each in batch)
            z = encoder(x)
            for _ in range(hider.adversary_steps):
                attack.zero_grad()
                cross_entropy(adversary(z.detach()), p).backward()
                attack.step()
            defence.zero_grad()
            defender_loss(target(z), y, adversary(z), p, privacy_weight=weight).backward()
            defence.step()


def seconds(work, device):
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def compare():
    device = resolve_device("auto")
    workspace = open_workspace(ADULT_PATH, "income", "sex", {"split": "split"})
    task = training_data(workspace, workspace.split(FOR_AUDIT).train, needs_vectors=True).task
    hider, warm_up = AdversarialHider(epochs=5), AdversarialHider(epochs=1)
    warm_up.candidates(task, hider.ladder)
    plain_loop(task, warm_up, 0.5, device)
    stacked = seconds(lambda: hider.candidates(task, hider.ladder), device)
    plain = seconds(lambda: [plain_loop(task, hider, e, device) for e in hider.ladder], device)
    row = {"seconds as a stack": stacked, "one by one": plain, "ratio": plain / stacked}
    return {"row": {"device": device.type, **row}}


if __name__ == "__main__":
    run_cases(__doc__, {"sweep": compare}, lambda done: {"sweep": [done["sweep"]["row"]]})
