"""`hardware = "local"`: the machine that sweep runs on, from what its system and drivers tell."""

import functools
import json
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from sweep.catalog.chips import Hardware, define_chip, find_chip, in_catalog
from sweep.errors import SweepError, quoted, warn

LOCAL = "local"

_DRM = Path("/sys/class/drm")
_CPU_INFO = Path("/proc/cpuinfo")
_SECONDS = 20  # that a driver's tool may take
_MIB, _GIB = 2**20, 2**30

_AMD = "0x1002"
# By PCI id and GiB, since cut-down cards share an id.
_RADEONS = {("0x744c", 24): "rx-7900-xtx", ("0x7551", 32): "radeon-ai-pro-r9700"}
_STRIX_HALO = "0x1586"
_MOST_INTEGRATED_BYTES = 4 * _GIB

_USUAL_CPU = "cpu-ryzen-7950x"
_USUAL_HERTZ = 3e9
# Bytes a second: what one core can draw, two channels of DDR5, and a server's share for each core.
_CORE_BANDWIDTH, _DESKTOP_BANDWIDTH, _SERVER_CORE_BANDWIDTH = 25e9, 89.6e9, 6e9


class Gpu(NamedTuple):
    name: str
    memory: float = 0.0  # 0 where it shares the system's


class Cpu(NamedTuple):
    cores: int
    memory: float
    memory_bandwidth: float  # an estimate, as no system reports it to an ordinary user
    flops: float


def is_local(name: object) -> bool:
    return str(name).strip().casefold() == LOCAL


def local_chip() -> Hardware:
    """The catalogue's record of this machine's GPU, or else of a CPU, with this machine's sizes."""
    chip, notice = _described()
    warn(f"hardware=local is {notice}")
    return chip


@functools.cache
def _described() -> tuple[Hardware, str]:
    cpu, gpus = _cpu(), _nvidia_gpus() or _apple_gpus() or _amd_gpus()
    fields, guesses, notice = _with_gpus(gpus, cpu) if gpus else _without_a_gpu(cpu)
    chip = define_chip(LOCAL, fields)
    if guesses:
        settings = " and ".join(f"hardware_{name}" for name in guesses)
        notice += (
            f" Its {settings} could not be found out, and are estimates: give them, or calibrate."
        )
    sources = (f"{', '.join(sorted(fields.keys() - {'like'}))}: this machine", *chip.sources[1:])
    notes = {"estimated": (*chip.estimated, *guesses), "sources": sources}
    return chip.model_copy(update=notes), notice


def _with_gpus(gpus: list[Gpu], cpu: Cpu) -> tuple[dict[str, Any], tuple[str, ...], str]:
    """The chip's table, the fields in it that are guesses, and the same in words."""
    gpu = max(gpus, key=lambda one: one.memory)
    memory, count = gpu.memory or cpu.memory, gpus.count(gpu)
    if not in_catalog(gpu.name):
        raise SweepError(
            f"this machine has {quoted(gpu.name)} with {_size(memory)}, whose bandwidth and "
            "arithmetic are not in the catalogue. Name the nearest chip of `sweep list`, and give "
            "hardware_memory, hardware_memory_bandwidth and hardware_flops_bf16."
        )
    like = find_chip(gpu.name).id
    fields = {"like": like, "memory": memory, "domain_chips": count}
    found = f"{count} × {like} with {_size(memory)}"
    if not gpu.memory:
        return fields, (), f"{found} of unified memory."
    host = {"host_memory_bandwidth": cpu.memory_bandwidth, "host_flops": cpu.flops}
    notice = f"{found}, on a host with {cpu.cores} cores and {_size(cpu.memory)}."
    return fields | host | {"host_memory": cpu.memory}, tuple(host), notice


def _without_a_gpu(cpu: Cpu) -> tuple[dict[str, Any], tuple[str, ...], str]:
    guesses = {"memory_bandwidth": cpu.memory_bandwidth, "flops_bf16": cpu.flops}
    notice = (
        f"a CPU with {cpu.cores} cores and {_size(cpu.memory)}, as no NVIDIA, Apple or (on Linux) "
        "AMD GPU was found."
    )
    return {"like": _USUAL_CPU, "memory": cpu.memory} | guesses, tuple(guesses), notice


def _size(size: float) -> str:
    """In the unit that memory is sold in, so that owners know their machine."""
    return f"{size / 2**30:.1f} GiB"


def _cpu() -> Cpu:
    cores = psutil.cpu_count(logical=False) or psutil.cpu_count() or 1
    lanes = 4 if platform.machine().lower() in ("arm64", "aarch64") else 8
    if _CPU_INFO.exists() and " avx512f" in _CPU_INFO.read_text(errors="replace"):
        lanes = 16
    channels = max(_DESKTOP_BANDWIDTH, cores * _SERVER_CORE_BANDWIDTH)
    return Cpu(
        cores=cores,
        memory=float(psutil.virtual_memory().total),
        memory_bandwidth=min(cores * _CORE_BANDWIDTH, channels),
        flops=cores * _USUAL_HERTZ * lanes * 4,  # two fused multiply-adds a cycle
    )


def _output(*command: str) -> str:
    """Empty where the tool is absent. One that fails would otherwise pass for a machine's lack."""
    if not shutil.which(command[0]):
        return ""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        raise SweepError(
            f"{command[0]} failed, so this machine's GPU is unknown. Mend its driver, or name a "
            "chip of `sweep list`."
        ) from None
    return done.stdout


def _nvidia_gpus() -> list[Gpu]:
    lines = _output("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits")
    cells = (line.rpartition(",") for line in lines.splitlines() if line.strip())
    return [
        Gpu(name, float(mib) * _MIB if mib.strip().isdigit() else 0.0) for name, _, mib in cells
    ]


def _apple_gpus() -> list[Gpu]:
    report = json.loads(_output("system_profiler", "SPDisplaysDataType", "-json") or "{}")
    return [
        Gpu(f"{gpu['sppci_model']} {gpu.get('sppci_cores')}core")
        for gpu in report.get("SPDisplaysDataType", [])
        if gpu.get("sppci_model", "").startswith("Apple")
    ]


def _amd_gpus() -> list[Gpu]:
    gpus = []
    for size in sorted(_DRM.glob("card*/device/mem_info_vram_total")):
        vendor, device = ((size.parent / name).read_text().strip() for name in ("vendor", "device"))
        memory = float(size.read_text())
        if vendor == _AMD and device == _STRIX_HALO:
            gpus.append(Gpu("ryzen-ai-max-395"))
        elif vendor == _AMD and memory > _MOST_INTEGRATED_BYTES:
            name = _RADEONS.get((device, round(memory / _GIB)), f"AMD GPU {device}")
            gpus.append(Gpu(name, memory))
    return gpus
