"""A trustworthy model from any dataset: training, honest scores and predictions."""

# ruff: noqa: E402
from pixmill.errors import require

require("train", "torch", "timm", "safetensors")

from pixmill.training.inference import Prediction
from pixmill.training.outputs import predict
from pixmill.training.provenance import with_own_splits
from pixmill.training.run import Run, load_run
from pixmill.training.scoring import evaluate, predictions
from pixmill.training.trainer import train

__all__ = ["Prediction", "Run", "evaluate", "load_run", "predict", "predictions", "train", "with_own_splits"]
