"""The one training loop: a schedule fitted to the budget, validation, checkpoints and DDP."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from pixmill.errors import log
from pixmill.loader import Loader
from pixmill.output import atomic
from pixmill.training import hardware
from pixmill.training.run import Json, Run

_WARM_UP = 0.1
_CURVE_POINTS = 50
_VALIDATIONS = 10
_VALIDATION_SHARE = 0.04
"""Of the time. A validation that would go past it is left out."""
_CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Budget:
    """Epochs or seconds. Seconds also pay for the last validation and for `closing` more passes' worth of scoring."""

    epochs: float | None
    seconds: float
    closing: float = 0
    steps: float = math.inf
    """After so many, seconds that are left are not used."""

    def share(self, share: float, less: float = 0) -> "Budget":
        return Budget(self.epochs and self.epochs * share, self.seconds * share - less, steps=self.steps * share)


@dataclass(frozen=True)
class Learner:
    """A network with how it learns."""

    run: Run
    rates: list[tuple[list[nn.Parameter], float]]
    """The weights that are trained, in groups with their peak learning rates."""
    class_weights: Tensor
    smoothing: float

    def optimiser(self) -> torch.optim.AdamW:
        groups = [
            {"params": chosen, "lr": rate, "peak": rate, "weight_decay": decay}
            for weights, rate in self.rates
            for decay in (0.05, 0.0)
            if (chosen := [weight for weight in weights if (weight.ndim > 1) == bool(decay)])
        ]
        return torch.optim.AdamW(groups, fused=self.run.device.type != "mps")

    def start_training(self) -> None:
        """Frozen layers keep their batch-norm statistics too."""
        for layer in self.run.network.train().modules():
            if (own := list(layer.parameters(recurse=False))) and not any(weight.requires_grad for weight in own):
                layer.training = False

    def step(self, network: nn.Module, optimiser: torch.optim.Optimizer, x: Tensor, y: Tensor) -> Tensor:
        expected = (len(y), len(self.class_weights), *y.shape[1:])
        with self.run.autocast():
            logits = network(x)
        if getattr(logits, "shape", None) != expected:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise ValueError(f"For a batch of {tuple(x.shape)} the model must give logits of {expected}, not {found}.")
        known = (y >= 0) & (y != self.run.spec.labels.ignore_index)
        y = y * known
        # Given the weights, cross_entropy would also pull each smoothed label towards the rarest classes.
        losses = functional.cross_entropy(logits.float(), y, reduction="none", label_smoothing=self.smoothing)
        loss = (losses * self.class_weights[y] * known).sum() / known.sum().clamp(min=1)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(
            [weight for weights, _ in self.rates for weight in weights], 1.0, foreach=x.device.type != "mps"
        )
        optimiser.step()
        return loss.detach()


@dataclass
class Course:
    """How far training has come: what a checkpoint holds besides the network, the optimiser and the loader."""

    done: float = 0
    """The share of the budget that is spent."""
    epochs: float = 0
    samples: int = 0
    seconds: float = 0
    """In training steps."""
    validation_seconds: list[float] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)
    scores: list[tuple[float, float]] = field(default_factory=list)
    """Like `losses`, beside the epoch."""
    chosen: Json = field(default_factory=dict)
    """The epoch, the validation metrics and the weights of the best model so far."""


@dataclass
class Fit:
    """One pass through a learning-rate schedule. It leaves the chosen weights in the network."""

    learner: Learner
    loader: Loader
    budget: Budget
    validate: Callable[[], Json] | None
    checkpoint: Path
    course: Course = field(default_factory=Course)

    def __call__(self, progress: Callable[[float], None]) -> Course:
        network, optimiser = self.learner.run.network, self.learner.optimiser()
        self._resume(optimiser)
        shared = network
        if hardware.ranks() > 1:
            shared = nn.parallel.DistributedDataParallel(network, static_graph=True)
        self._train(shared, optimiser, progress)
        if self.course.chosen:
            network.load_state_dict(self.course.chosen["weights"])
        hardware.share_buffers(network)
        return self.course

    def _train(self, network: nn.Module, optimiser: torch.optim.Optimizer, progress: Callable[[float], None]) -> None:
        course, recent = self.course, []
        saved = last = time.monotonic()
        deadline = last + self.budget.seconds * (1 - course.done)
        self.learner.start_training()
        while course.done < 1:
            before = course.done
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min(max(before / _WARM_UP, 0.02), (1 - before) / (1 - _WARM_UP))
            x, y = self.loader.next_batch()
            recent.append(self.learner.step(network, optimiser, x, y))
            now = time.monotonic()
            course.epochs += 1 / len(self.loader)
            course.samples += len(y) * hardware.ranks()
            course.seconds += now - last
            course.done, validate, save = self._agree(self._advance(now - last, deadline - last), before, now - saved)
            if _passes(before, course.done, _CURVE_POINTS):
                self._note_loss(recent)
            if validate:
                self._validate()
            if save:
                self._save(optimiser)
                saved = time.monotonic()
            progress(course.done)
            last = time.monotonic()

    def _advance(self, step: float, left: float) -> float:
        """The share of the budget spent after a step that took `step` of the `left` seconds."""
        course, budget = self.course, self.budget
        if budget.epochs is not None:
            return min(round(course.epochs / budget.epochs, 9), 1)
        closing = min(course.validation_seconds, default=0) * (1 + budget.closing)
        left -= min(closing, 0.4 * budget.seconds)
        return 1 if left <= step else min(course.done + max((1 - course.done) * step / left, 1 / budget.steps), 1)

    def _agree(self, done: float, before: float, unsaved: float) -> tuple[float, bool, bool]:
        """The progress, and whether to validate and to save. Every rank follows the leader's clock."""
        course, epochs = self.course, self.budget.epochs
        mark = _passes(before, done, _VALIDATIONS if epochs is None else min(_VALIDATIONS, math.ceil(epochs)))
        affordable = (
            epochs is not None or done == 1 or sum(course.validation_seconds) <= _VALIDATION_SHARE * course.seconds
        )
        plan = [done, mark and affordable, mark or unsaved > _CHECKPOINT_SECONDS]
        if hardware.ranks() > 1:
            shared = torch.tensor(plan, dtype=torch.float64, device=self.learner.run.device)
            distributed.broadcast(shared, 0)
            plan = shared.tolist()
        return plan[0], bool(plan[1]), bool(plan[2])

    def _note_loss(self, recent: list[Tensor]) -> None:
        loss = sum(hardware.gather(torch.stack(recent).mean().item())) / hardware.ranks()
        if not math.isfinite(loss):
            raise ValueError("The training loss is no longer a number. Lower the rate with --learning-rate.")
        self.course.losses.append((round(self.course.epochs, 4), round(loss, 5)))
        recent.clear()

    def _validate(self) -> None:
        if self.validate is None:
            return
        course, network, started = self.course, self.learner.run.network, time.monotonic()
        hardware.share_buffers(network)
        found = self.validate()
        name = found["headline"]
        course.scores.append((round(course.epochs, 4), found[name]))
        # A later model has had more training, so an earlier one must beat it by more than one standard error.
        low, high = found["intervals"].get(name, (0, 0))
        if found[name] + (high - low) / 4 >= max(score for _, score in course.scores):
            course.chosen = {"epoch": course.scores[-1][0], "metrics": found, "weights": deepcopy(network.state_dict())}
        course.validation_seconds.append(time.monotonic() - started)
        self.learner.start_training()

    def _save(self, optimiser: torch.optim.Optimizer) -> None:
        if hardware.is_leader():
            state = {
                "course": vars(self.course),
                "network": self.learner.run.network.state_dict(),
                "optimiser": optimiser.state_dict(),
                "loader": self.loader.state_dict(),
                "random": torch.get_rng_state(),
            }
            with atomic(self.checkpoint, force=True) as path:
                torch.save(state, path)

    def _resume(self, optimiser: torch.optim.Optimizer) -> None:
        def read() -> Any:
            return torch.load(self.checkpoint, "cpu", weights_only=True) if self.checkpoint.exists() else None

        if (state := hardware.from_leader(read)) is not None:
            self.course = Course(**state["course"])
            self.learner.run.network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
            self.loader.load_state_dict(state["loader"])
            torch.set_rng_state(state["random"])
            log.warning(f"Resuming from the checkpoint at epoch {self.course.epochs:.1f}.")


def _passes(before: float, after: float, marks: int) -> bool:
    """Whether one of `marks` even divisions of 0..1 lies between two points."""
    return int(before * marks) < int(after * marks)
