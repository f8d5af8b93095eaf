"""Disturb many small sweeps, and check that each still ends as an undisturbed one does.

    python -m tools.soak [CASES] [FIRST_SEED]

A case is a kill, a disk that fills or a lost worker, over NetCDF or Zarr, at a moment that its
seed picks. It needs Linux. Disks fill only where `unshare` can make a private mount.
"""

import itertools
import multiprocessing.forkserver
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

import sweep
from sweep.compute.cluster import connect
from sweep.compute.journal import Journal
from tools.soak_case import BLOCKS, GRID, REFUSED, disturbed_run

FAULTS = ("kill", "full disk", "kill", "lost worker", "full disk")
STORES = ("r.nc", "r.zarr")

processes = multiprocessing.get_context("forkserver")


def in_a_process(out: Path, moment: int, spare: int | None = None) -> tuple[int | None, int]:
    """The exit code of a disturbed run, and how often it used a file."""
    counted = processes.RawValue("i")
    process = processes.Process(target=disturbed_run, args=(out, moment, spare, counted))
    process.start()
    process.join()
    return process.exitcode, counted.value


def contents(store: Path) -> dict[Path, bytes]:
    files = filter(Path.is_file, [store, *store.rglob("*")])
    return {file.relative_to(store): file.read_bytes() for file in files}


class Soak:
    def __init__(self, disk: Path, client: Any) -> None:
        self.folder, self.client = disk / "results", client
        self.reference = sweep.run(**GRID)
        self.earlier, self.whole, self.moments = {}, {}, {}
        for name in STORES:
            self.earlier[name] = disk / name
            sweep.run(out=self.earlier[name], **GRID | {"hardware_price": 9}).close()
            out = self.prepared(name)
            self.moments[name] = in_a_process(out, moment=0)[1]
            xr.testing.assert_identical(xr.load_dataset(out), self.reference)
            self.whole[name] = contents(out)

    def prepared(self, name: str) -> Path:
        """An output that holds an earlier, different result."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        copy: Callable[..., Any] = shutil.copytree if name.endswith("zarr") else shutil.copy
        return Path(copy(self.earlier[name], self.folder / name))

    def case(self, fault: str, name: str, chance: random.Random) -> bool:
        """Whether the fault struck. It raises if the result suffered."""
        out = self.prepared(name)
        if fault == "lost worker":
            struck = self.lose_a_worker(out, chance)
        else:
            spare = chance.choice([0, 4096, 20_000]) if fault == "full disk" else None
            code, _ = in_a_process(out, chance.randint(1, self.moments[name]), spare)
            assert code in (0, -signal.SIGKILL if spare is None else REFUSED), code
            (self.folder.parent / "filler").unlink(missing_ok=True)
            # Between its two renames, a Zarr store has stepped aside.
            held = out if out.exists() else out.with_name(f".{name}.replaced")
            assert contents(held) == contents(self.earlier[name]) or self.is_whole(held, name)
            if struck := code != 0:
                assert in_a_process(out, moment=0)[0] == 0
        assert self.is_whole(out, name)
        assert list(self.folder.iterdir()) == [out], list(self.folder.iterdir())
        return struck

    def is_whole(self, store: Path, name: str) -> bool:
        """The order of a NetCDF file's chunks varies, so only then must its values be read."""
        return contents(store) == self.whole[name] or (
            store.is_file() and xr.load_dataset(store).identical(self.reference)
        )

    def lose_a_worker(self, out: Path, chance: random.Random) -> bool:
        self.client.wait_for_workers(2)
        victim = chance.choice(sorted(self.client.run(os.getpid).values()))
        moment, records, append = chance.randrange(BLOCKS // 2), itertools.count(), Journal.append

        def append_then_kill(*arguments: Any) -> None:
            append(*arguments)
            if next(records) == moment:
                os.kill(victim, signal.SIGKILL)

        Journal.append = append_then_kill  # type: ignore[method-assign]
        try:
            sweep.run(out=out, client=self.client, **GRID).close()
        finally:
            Journal.append = append  # type: ignore[method-assign]
        return next(records) > moment


def soak(disk: Path, seeds: range, *, can_fill: bool) -> None:
    import dask

    # Forked from one process that has imported everything, a case or a new worker starts at once.
    processes.set_forkserver_preload(
        ["tools.soak_case", "sweep.api.run", "distributed", "zarr", "dask.array"]
    )
    multiprocessing.forkserver.ensure_running()
    forking = {"distributed.worker.multiprocessing-method": "forkserver"}
    with dask.config.set(forking), connect(workers=2) as client:
        cases, struck = Soak(disk, client), Counter[tuple[str, str]]()
        for seed in seeds:
            fault, name = FAULTS[seed % len(FAULTS)], STORES[seed % len(STORES)]
            if can_fill or fault != "full disk":
                hit = cases.case(fault, name, random.Random(seed))
                struck[fault, name] += hit
                print(
                    f"seed {seed}: {fault}, {name}: {'survived' if hit else 'too late'}", flush=True
                )
    for (fault, name), count in sorted(struck.items()):
        print(f"{fault}, {name}: {count} survived")


def main() -> None:
    count, first = (*map(int, sys.argv[1:]), *(200, 0)[len(sys.argv) - 1 :])
    inside, unshare = "SOAK_HAS_ITS_OWN_MOUNTS", ["unshare", "--mount"]
    if (
        inside not in os.environ
        and shutil.which("unshare")
        and not subprocess.call([*unshare, "true"])
    ):
        command = [*unshare, sys.executable, "-m", "tools.soak", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | {inside: "1"}))
    with tempfile.TemporaryDirectory() as disk:
        if can_fill := inside in os.environ:
            subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk])
        try:
            soak(Path(disk), range(first, first + count), can_fill=can_fill)
        finally:
            if can_fill:
                subprocess.call(["umount", "--lazy", disk])


if __name__ == "__main__":
    main()
