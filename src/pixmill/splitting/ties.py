"""What ties items together, so that they must share a side: a group, or being copies of one picture."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pixmill import duplicates
from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
from pixmill.duplicates import Progress
from pixmill.raster import Array

# A split, its report and a second split of one of its parts all ask for the same copies.
_searched: WeakKeyDictionary[Catalog, Array] = WeakKeyDictionary()


def picture_ids(data: Dataset, progress: Progress = None) -> Array:
    """A number for each item, which copies of one picture share."""
    known = _searched.get(data.catalog)
    if known is None or (known[data.rows] < 0).any():
        rows = np.flatnonzero(np.bincount(data.rows))
        known = np.full(len(data.catalog), -1)
        known[rows] = rows
        for cluster in duplicates.find(Dataset(data.catalog, rows), progress):
            known[rows[cluster]] = rows[cluster[0]]
        _searched[data.catalog] = known
    return np.asarray(known[data.rows])


def group_ids(groups: Array) -> Array:
    """A number for each item, which the items of one group share. An item with a blank group stands alone."""
    ids = np.unique(groups, return_inverse=True)[1]
    return np.where(groups.astype(str) == "", len(groups) + np.arange(len(groups)), ids)


def units(data: Dataset, progress: Progress = None) -> Array:
    """A number from 0 for each item, shared by the items that a chain of groups and copies joins."""
    pictures = _ranks(picture_ids(data, progress))
    if data.groups is None:
        return pictures
    groups = len(data) + group_ids(data.groups)
    links = coo_array((np.ones(len(data), bool), (pictures, groups)), shape=(3 * len(data),) * 2)
    return _ranks(connected_components(links, directed=False)[1][pictures])


def _ranks(ids: Array) -> Array:
    """Small whole numbers numbered again from 0, in order. np.unique would sort them."""
    return np.asarray(np.cumsum(np.bincount(ids) > 0)[ids] - 1)
