"""What `sweep list` shows: the catalogue, the settings, the results and the shipped grids."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sweep.catalog import mechanisms
from sweep.catalog.architecture import Architecture
from sweep.catalog.chips import NUMERIC_FIELDS, Hardware, catalog_chips
from sweep.catalog.models import catalog_models
from sweep.catalog.quality import STRATEGIES
from sweep.catalog.scores import BENCHMARKS, CHANCE, published_score
from sweep.catalog.workloads.sources import presets
from sweep.catalog.workloads.workload import Workload
from sweep.dataset.results import RESULTS
from sweep.grid.settings import CALIBRATION_HELP, REQUIRED, SETTINGS, Setting
from sweep.grid.source import parse_toml, shipped_grids
from sweep.io import files
from sweep.io.numbers import MISSING, billions, percent, trimmed
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import paragraph, screen
from sweep.views.terminal.workloads import workload_row

Row = dict[str, Any]

_BENCHMARK = str(SETTINGS["benchmark"].default)
_FIXED_DEFAULTS = {
    "engine_memory_utilization": "the engine's",
    "engine_prefill_chunk": "the engine's, by chip",
    "batching_interval": mechanisms.DEPARTURE_INTERVAL,
    "model_quality": "the published score",
    "model_scale": 1,
    "prefill_shard": "as shard",
    "prefill_hardware": "as hardware",
    "decoding_draft": f"the model at 1/{1 / mechanisms.UNNAMED_DRAFT_SCALE:g} of its size",
} | {f"task_{field}": value for field, value in mechanisms.TASK._asdict().items()}
_KINDS: dict[str, dict[str, Any]] = {"decoding": mechanisms.DECODINGS, "strategy": STRATEGIES}


@dataclass(frozen=True)
class Listing:
    rows: list[Row]  # everything, for programs
    columns: list[Column]  # a digest, for people
    note: str = ""

    def text(self, width: int) -> str:
        return screen(table(self.columns, width), paragraph(self.note, width))

    def records(self, format: str) -> str:
        import pandas as pd  # slow to import, and the table needs none of it

        from sweep.views.terminal.records import as_records

        return as_records(pd.DataFrame(self.rows), format)


def _column(
    header: str, rows: Iterable[Any], cell: Callable[[Any], str] | None = None, **style: bool
) -> Column:
    return Column(header, [cell(row) if cell else str(row[header]) for row in rows], **style)


def _model_row(model: Architecture) -> Row:
    score = published_score(model.id, _BENCHMARK, "auto")
    return {
        "model": model.label,
        "id": model.id,
        "parameters": model.parameters,
        "active_parameters": model.active_parameters,
        "precision": model.precision,
        "max_context": model.max_context,
        "mtp_layers": model.mtp_layers,
        "source": model.source,
        "benchmark": _BENCHMARK,
        "quality": score and score.value,
        "reasoning": score and score.reasoning,
        "quality_source": score and score.source,
    }


def models() -> Listing:
    rows = [_model_row(model) for model in catalog_models().values()]
    rows.sort(key=lambda row: row["model"].casefold())

    def score(row: Row) -> str:
        mode = {"unstated": "?"}.get(row["reasoning"], row["reasoning"])
        return f"{percent(row['quality'], decimals=1)} {mode}" if mode else MISSING

    columns = [
        _column("model", rows),
        _column("total", rows, lambda row: billions(row["parameters"]), numeric=True),
        _column("active", rows, lambda row: billions(row["active_parameters"]), numeric=True),
        _column("native", rows, lambda row: row["precision"]),
        _column(
            "context", rows, lambda row: f"{row['max_context']:,.0f}", numeric=True, optional=True
        ),
        _column("quality", rows, score),
    ]
    note = (
        f"Quality: {_BENCHMARK}, thinking on or off. A path to a config.json or a Hub id works "
        "as a model too. --format csv adds the sources."
    )
    return Listing(rows, columns, note)


def _chip_row(chip: Hardware) -> Row:
    fields = chip.model_dump(exclude={"id", "like"})
    joined = {"estimated": " ".join(chip.estimated), "sources": " | ".join(chip.sources)}
    first = {name: fields[name] for name in ("vendor", *NUMERIC_FIELDS)}
    return {"hardware": chip.id} | first | fields | joined


def hardware() -> Listing:
    chips = list(catalog_chips().values())

    def amounts(header: str, field: str, unit: float, **style: bool) -> Column:
        def cell(chip: Hardware) -> str:
            value = getattr(chip, field) / unit
            digits = trimmed(value)
            return f"{'~' * (field in chip.estimated)}{digits}" if value else MISSING

        return _column(header, chips, cell, numeric=True, **style)

    columns = [
        _column("hardware", chips, lambda chip: chip.id),
        amounts("memory\nGB", "memory", 1e9),
        amounts("bandwidth\nTB/s", "memory_bandwidth", 1e12),
        amounts("bf16\nTFLOP/s", "flops_bf16", 1e12),
        amounts("fp8\nTFLOP/s", "flops_fp8", 1e12, optional=True),
        amounts("fp4\nTFLOP/s", "flops_fp4", 1e12, optional=True),
        amounts("domain\nchips", "domain_chips", 1, optional=True),
        amounts("TDP\nW", "watts", 1, optional=True),
        _column("price\n$/h", chips, _price, numeric=True),
        _column("basis", chips, lambda chip: chip.price_kind),
        _column("date", chips, lambda chip: chip.price_date or MISSING),
    ]
    note = (
        "~ marks an estimate. Arithmetic is dense. A rented price is on demand; an owned one "
        "spreads the purchase and power over the chip's life. --format csv adds links, each "
        "price's basis, every estimated field and the sources."
    )
    return Listing(list(map(_chip_row, chips)), columns, note)


def _price(chip: Hardware) -> str:
    return f"{'~' * ('price' in chip.estimated)}{chip.price:.2f}"


def workloads(shown: Iterable[Workload] = ()) -> Listing:
    rows = [workload_row(workload) for workload in shown or presets().values()]

    def figures(name: str, header: str, cell: Callable[[float], str] = trimmed) -> Column:
        cells = [MISSING if row[name] is None else cell(row[name]) for row in rows]
        return Column(header, cells, numeric=True)

    columns = [
        _column("workload", rows),
        figures("input_tokens", "input\ntokens"),
        figures("input_cv", "input\ncv"),
        figures("output_tokens", "output\ntokens"),
        figures("output_cv", "output\ncv"),
        figures("arrival_cv", "arrival\ncv"),
        figures("reuse", "reuse", percent),
        Column("from", [row["notes"] for row in rows], prose=True),
    ]
    note = "A request log works as a workload too. `sweep workload FILE` says what one holds."
    return Listing(rows, columns, note)


_OWNERS = {"hardware": "the chip's", "model": "the model's", "engine": "the engine's"}


def default_text(setting: Setting) -> str:
    """A field's default comes from its record."""
    if setting.name in REQUIRED:
        return "required"
    value = _FIXED_DEFAULTS.get(setting.name, setting.default)
    if value is not None:
        return value if isinstance(value, str) else f"{value:g}"
    if setting.record not in _KINDS:
        return _OWNERS.get(setting.record, "none")
    unused, *_ = (kinds := _KINDS[setting.record]).values()
    own = {kind: getattr(record, setting.field) for kind, record in kinds.items()}
    idle = getattr(unused, setting.field)
    return ", ".join(f"{value:g} ({kind})" for kind, value in own.items() if value != idle)


def settings() -> Listing:
    rows = [
        {
            "setting": name,
            "default": default_text(setting),
            "unit": setting.unit,
            "meaning": setting.help,
            "words": ", ".join(BENCHMARKS if name == "benchmark" else setting.words),
            "min": setting.low if setting.numeric else None,
            "max": setting.high if setting.numeric else None,
        }
        for name, setting in SETTINGS.items()
    ]
    last = {"setting": "calibration", "default": "shipped", "meaning": CALIBRATION_HELP}
    rows.append(dict.fromkeys(rows[0]) | {"unit": "", "words": ""} | last)

    def meaning(row: Row) -> str:
        words = row["words"] and (f"; or {row['words']}" if row["unit"] else f": {row['words']}")
        return f"{row['meaning']}{words}. Default: {row['default']}.".replace("Default: req", "Req")

    columns = [
        _column("setting", rows),
        _column("unit", rows, unit_text),
        _column("meaning", rows, meaning, prose=True),
    ]
    note = 'Numbers may carry a unit ("80 GiB"), and a field may be a multiple of its own ("2x").'
    return Listing(rows, columns, note)


def unit_text(row: Row) -> str:
    return "" if row["unit"] == "1" else row["unit"]


def results() -> Listing:
    rows = [
        {
            "result": name,
            "unit": result.unit,
            "meaning": result.help,
            "flags": ", ".join(result.flags),
            "needs": result.needs,
        }
        for name, result in RESULTS.items()
    ]
    columns = [
        _column("result", rows),
        _column("unit", rows, unit_text),
        _column("meaning", rows, result_meaning, prose=True),
    ]
    return Listing(rows, columns)


def result_meaning(row: Row) -> str:
    flags = row["flags"] and f": {row['flags']}"
    return row["meaning"] + flags + (row["needs"] and f"; only with {row['needs']}")


def benchmarks() -> Listing:
    def scored(benchmark: str, reasoning: str) -> int:
        ids = (model.id for model in catalog_models().values())
        return sum(published_score(each, benchmark, reasoning) is not None for each in ids)

    modes = {"models": "auto", "thinking_on": "on", "thinking_off": "off"}
    rows = [
        {"benchmark": name, "chance": chance}
        | {key: scored(name, mode) for key, mode in modes.items()}
        for name, chance in CHANCE.items()
    ]
    columns = [
        _column("benchmark", rows),
        *(_column(key, rows, numeric=True) for key in modes),
        _column("chance", rows, lambda row: percent(row["chance"]), numeric=True),
    ]
    return Listing(rows, columns, "How many of the catalogue's models have a published score.")


def grids() -> Listing:
    rows = [
        {"grid": name, "title": parse_toml(files.read_text(path), str(path)).get("title", "")}
        for name, path in shipped_grids().items()
    ]
    columns = [_column("grid", rows), _column("title", rows, prose=True)]
    return Listing(rows, columns, "`sweep init NAME` writes one to grids/NAME.toml.")


LISTINGS: dict[str, Callable[[], Listing]] = {
    listing.__name__: listing
    for listing in (models, hardware, workloads, settings, results, benchmarks, grids)
}


def overview(width: int) -> str:
    names = {
        "models": sorted(catalog_models(), key=str.casefold),
        "hardware": list(catalog_chips()),
        "workloads": list(presets()),
        "settings": [name for name, setting in SETTINGS.items() if not setting.record],
        "results": list(RESULTS),
        "benchmarks": list(BENCHMARKS),
        "grids": list(shipped_grids()),
    }
    blocks = (
        f"sweep list {topic}\n{paragraph('  ' + ', '.join(items), width)}"
        for topic, items in names.items()
    )
    return screen(*blocks)
