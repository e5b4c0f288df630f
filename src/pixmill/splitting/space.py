"""Dividing a label map between parts, with a gap. In the results, each pixel holds its part or NOBODY."""

import math

import numpy as np

from pixmill.raster import Array
from pixmill.splitting import ground
from pixmill.splitting.anneal import NOBODY, Board, anneal
from pixmill.system import parallel_map

CELLS = 200 * 200
"""A larger map is searched in square cells first, and then refined pixel by pixel."""
ATTEMPTS = 2
"""One search now and then settles on a poor layout. The count is fixed, so that the cores do not sway the result."""
HEAT = 0.02
"""The cost that the search accepts readily at its start, as a share of the labelled pixels."""


def divide(labels: Array, shares: Array, train: int, gap: int, seed: int, whole_fields: bool) -> Array:
    """Search for a split in which pixels of different parts lie at least `gap` apart along some axis."""
    rng = np.random.default_rng(seed)
    labelled = labels >= 0
    fields = ground.fields(labels) if whole_fields else np.zeros((0, 0), np.int32)
    board = Board(_renumbered(labels), labelled.astype(np.int32), fields, min(gap - 1, labels.size))
    cell = math.ceil(math.sqrt(labels.size / CELLS))
    coarse = board if cell == 1 else _coarsened(board, cell)

    def attempt(rng: np.random.Generator) -> tuple[float, Array, Array]:
        owner = np.full(coarse.labels.shape, max(train, 0), np.int16)
        homes = np.full(fields.max(initial=0) + 1, max(train, 0), np.int16)
        return (
            anneal(coarse, owner, homes, shares, train, rng, longest=max(2, *coarse.labels.shape), heat=HEAT),
            owner,
            homes,
        )

    _, owner, homes = min(parallel_map(attempt, rng.spawn(ATTEMPTS)), key=lambda result: result[0])
    owner = np.ascontiguousarray(owner.repeat(cell, 0).repeat(cell, 1)[: labels.shape[0], : labels.shape[1]])
    owner[~labelled | (owner != homes[fields] if whole_fields else False)] = NOBODY
    if cell > 1:
        _reclaim(board, owner, homes, shares)
        anneal(board, owner, homes, shares, train, rng, longest=4 * cell + gap, heat=3 / labelled.sum())
    if train >= 0:
        _train_every_class(board, owner, homes, train)
    _reclaim(board, owner, homes, shares)
    return owner


def _renumbered(labels: Array) -> Array:
    """The labels with the classes that occur numbered from 0."""
    numbers = np.cumsum(np.bincount(labels[labels >= 0]) > 0) - 1
    return np.asarray(np.append(numbers, -1).astype(np.int32)[labels])


def _coarsened(board: Board, cell: int) -> Board:
    """The board in cells. Its first labelled pixel speaks for each cell."""
    height, width = (-(-side // cell) for side in board.labels.shape)

    def cells(values: Array, fill: int) -> Array:
        padding = [(0, -side % cell) for side in values.shape]
        padded = np.pad(values, padding, constant_values=fill)
        return padded.reshape(height, cell, width, cell).swapaxes(1, 2).reshape(height, width, -1)

    labels = cells(board.labels, -1)
    speaker = (labels >= 0).argmax(axis=2)[..., None]
    fields = np.take_along_axis(cells(board.fields, 0), speaker, 2)[..., 0] if board.fields.size else board.fields
    weights = (labels >= 0).sum(axis=2, dtype=np.int32)
    return Board(_renumbered(np.take_along_axis(labels, speaker, 2)[..., 0]), weights, fields, -(-board.reach // cell))


def _train_every_class(board: Board, owner: Array, homes: Array, train: int) -> None:
    """Take back any class that the search left out of training, as it will to fill a part that has no room."""
    untrained = (board.labels >= 0) & ~np.isin(board.labels, board.labels[owner == train])
    if untrained.any():
        owner[ground.near(untrained, board.reach + 1) & (owner != train)] = NOBODY
        owner[untrained] = train
        if board.fields.size:
            homes[board.fields[untrained]] = train


def _reclaim(board: Board, owner: Array, homes: Array, shares: Array) -> None:
    """Give each evicted pixel that is clear of all parts but one to that part; the neediest chooses first."""
    held = np.bincount(owner[owner != NOBODY], minlength=len(shares))
    for part in np.argsort(held / shares, kind="stable"):
        free = (board.labels >= 0) & ~ground.near((owner != NOBODY) & (owner != part), board.reach + 1)
        owner[free & (homes[board.fields] == part) if board.fields.size else free] = part
