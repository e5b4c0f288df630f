"""Before the real run: can this network learn one batch by heart?"""

import math
import time
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from pixmill.errors import log
from pixmill.training.loop import Learner
from pixmill.training.run import Json

_STEPS = 60
_TARGET = 0.8
"""Of the loss of a network that cannot see its input."""


def overfit(learner: Learner, x: Tensor, y: Tensor, seconds: float) -> Json:
    """Fit one batch until its loss falls, and put the weights back. `passed` is None if `seconds` ran out first."""
    network, classes = learner.run.network, len(learner.class_weights)
    counts = torch.bincount(y[(y >= 0) & (y < classes)], minlength=classes)
    present = max(int(counts.count_nonzero()), 1)
    # With its classes weighted alike, no guess at the batch can do better than the logarithm of their number.
    learner = replace(learner, class_weights=(counts.sum() / present / counts).nan_to_num(0, 0), smoothing=0.0)
    target = _TARGET * math.log(max(present, 2))
    weights, optimiser, deadline = deepcopy(network.state_dict()), learner.optimiser(), time.monotonic() + seconds
    learner.start_training()
    losses: list[float] = []
    passed = None
    while passed is None and (not losses or time.monotonic() < deadline):
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min((len(losses) + 1) / 10, 0.5)
        losses.append(learner.step(network, optimiser, x, y).item())
        if not math.isfinite(losses[-1]):
            raise ValueError("The loss of one batch is not a number. Suspect the model, or too high a learning rate.")
        passed = True if losses[-1] < target else False if len(losses) == _STEPS else None
    network.load_state_dict(weights)
    if passed is False:
        log.warning(
            f"The model could not overfit one batch: its loss went from {losses[0]:.3g} to {losses[-1]:.3g} in "
            f"{_STEPS} steps, and should fall below {target:.3g}. Suspect {_suspects(x)}."
        )
    return {"passed": passed, "first_loss": losses[0], "last_loss": losses[-1], "steps": len(losses)}


def _suspects(x: Tensor) -> str:
    if (x.flatten(1).std(1) < 1e-4).any():
        return "blank images: some in the batch hold a single value. Look at them with `pixmill view`"
    return (
        "equal images with different labels, masks that do not lie on their images, a learning rate far too high or "
        "too low, or a model that is frozen or does not use its input"
    )
