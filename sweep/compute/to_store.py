"""Compute a whole grid into a NetCDF file or a Zarr store, such that any interruption resumes."""

import json
import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sweep.compute import capacity
from sweep.compute.bundle import Bundle
from sweep.compute.execute import execute_bundles
from sweep.compute.job import Job
from sweep.compute.journal import Journal
from sweep.compute.progress import progress
from sweep.compute.site import announce_start, device_attribute
from sweep.dataset.chunks import Chunk, Listing
from sweep.dataset.growing import GrowingStore, Outline
from sweep.dataset.growing_netcdf import GrowingNetcdf
from sweep.dataset.growing_zarr import GrowingZarr
from sweep.dataset.labels import grid_dataset, result_attributes
from sweep.dataset.stores import open_result
from sweep.grid.grid import Grid
from sweep.io.numbers import byte_count
from sweep.io.outputs import STORES, format_of, writing

SAMPLED_BLOCKS = 16
HELD_BYTES = 64 * 10**6  # of compressed chunks, before a worker writes them

_KINDS: dict[str, type[GrowingStore]] = {"NetCDF": GrowingNetcdf, "Zarr": GrowingZarr}


def run_to_store(path: Path, grid: Grid, job: Job, client: Any) -> xr.Dataset:
    attributes = {name: result_attributes(name, grid) for name in job.axes}
    outline = Outline(grid_dataset(grid, {}, {}), job.storage, attributes)
    labels = {name: axis.labels for name, axis in grid.axes.items()}
    kind = _KINDS[format_of(path, STORES)]
    with (
        Journal(path, json.dumps([job.fingerprint(), labels])) as journal,
        closing(kind(journal.scratch, outline)) as store,
        writing(path),
    ):
        done = journal.resume(lambda record: store.recover(Listing.from_bytes(record.payload)))
        capacity.check_disk(path, job.nbytes, journal.nbytes, lambda: _compressed_size(job))
        size = byte_count(job.nbytes)
        announce_start(grid, job, client, f"about {size} before compression, to {path}")
        journal.begin()
        store.begin()
        blocks = np.setdiff1d(np.arange(len(job.tiling)), list(done)).tolist()
        _fill(store, journal, _Writer(job, kind, journal.scratch, path), blocks, client)
        store.finish(outline.labels.attrs | device_attribute(job, client), journal.target)
        journal.remove()
        return open_result(path)


class _Unregistered(NamedTuple):
    """What is left for the coordinator to do about some blocks."""

    listing: bytes
    chunks: list[Chunk] | None  # None if they are written already


@dataclass(frozen=True)
class _Writer:
    """Computes, compresses and writes, on a thread or on a worker."""

    job: Job
    kind: type[GrowingStore]
    scratch: Path
    out: Path

    def __call__(self, bundle: Bundle) -> list[_Unregistered]:
        left = []
        shares_the_disk = os.access(self.scratch, os.W_OK)
        for listing, chunks in self._compressed(bundle.blocks):
            if not shares_the_disk:
                left.append(_Unregistered(listing, chunks))
            elif self.kind.needs_addresses:
                self.write(chunks, bundle.ask(listing))
            else:
                self.write(chunks, [])
                left.append(_Unregistered(listing, None))
        return left

    def _compressed(self, blocks: tuple[int, ...]) -> Iterator[tuple[bytes, list[Chunk]]]:
        first, chunks = 0, []
        for count, block in enumerate(blocks, 1):
            chunks += self.job.chunks(block)
            if count == len(blocks) or sum(len(chunk.data) for chunk in chunks) >= HELD_BYTES:
                listing = Listing.of(blocks[first:count], chunks)
                yield listing.to_bytes(), [chunk for chunk in chunks if chunk.offset]
                first, chunks = count, []

    def write(self, chunks: list[Chunk], addresses: list[int]) -> None:
        with writing(self.out):
            self.kind.write(self.scratch, self.job.storage, chunks, addresses)


def _fill(
    store: GrowingStore, journal: Journal, writer: _Writer, blocks: list[int], client: Any
) -> None:
    register = _registering(store, journal)
    with closing(execute_bundles(writer, blocks, client=client, answer=register)) as finished:
        for _, left in progress(finished, len(blocks), "Computing", lambda item: len(item[0])):
            for listing, chunks in left:
                addresses = register(listing)
                if chunks is not None:
                    writer.write(chunks, addresses)


def _registering(store: GrowingStore, journal: Journal) -> Callable[[bytes], list[int]]:
    """A record may come before its chunks are written, since a resumed run checks every one."""
    lock = threading.Lock()  # The journal must have the order in which addresses were allotted.

    def register(text: bytes) -> list[int]:
        listing = Listing.from_bytes(text)
        with lock, writing(journal.out):
            journal.append(listing.blocks, text)
            return store.register(listing)

    return register


def _compressed_size(job: Job) -> float:
    """Estimated from the first block, which has a chunk of every variable, and a few others."""
    count = len(job.tiling)
    others = np.random.default_rng(0).choice(count, min(count, SAMPLED_BLOCKS), replace=False)
    sizes = defaultdict(list)
    for block in {0, *others.tolist()}:
        for chunk in job.chunks(block):
            sizes[chunk.variable].append(len(chunk.data))
    return sum(
        float(np.mean(sizes[name])) * math.prod(job.along(name, job.tiling.counts))
        for name in sizes
    )
