"""Patients in an order that says nothing about them, with a few bytes of memory for each."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def shuffled(patients: Iterable[tuple[str, Item]], size: int) -> Iterator[dict[str, Item]]:
    """Take them all, then give batches by a hash of each name. Leave out all who share a name.

    They wait in a file without a name, which goes with the process however that ends.
    """
    hashes, starts = array("Q"), array("Q")
    with TemporaryFile() as file:
        for name, item in patients:
            hashes.frombytes(blake2b(name.encode(), digest_size=8).digest())
            starts.append(file.tell())
            pickle.dump((name, item), file)
        _, places, counts = np.unique(hashes, return_index=True, return_counts=True)
        order = places[counts == 1]
        for first in range(0, len(order), size):
            batch = []
            for place in order[first : first + size]:
                file.seek(starts[place])
                batch.append(pickle.load(file))
            yield dict(batch)
