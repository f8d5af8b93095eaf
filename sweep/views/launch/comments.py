"""The comments that open an exported script: the prediction, and what no command can carry."""

from sweep.catalog.chips import in_catalog
from sweep.catalog.local import is_local
from sweep.catalog.models import in_catalog as is_known_model
from sweep.dataset.provenance import is_set
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import amount, percent
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch.common import UNNAMED_DRAFT, draft_checkpoint
from sweep.views.launch.shell import text
from sweep.views.terminal.words import counted

_LAUNCHED_BY_RANK = ("nvidia", "amd")  # the vendors whose servers join as the commands have it


def opening(plan: Deployment) -> list[str]:
    outcome, batch = plan.outcome, text(plan.settings["batch"])
    if len(plan.workers) == 1:
        place = f"{_chips(plan.workers[0])}, batch {batch}"
    else:
        kinds = [f"{counted(w.count, f'{w.role} worker')} of {_chips(w)}" for w in plan.workers]
        place = f"{plan.chips} chips: {' and '.join(kinds)}, batch {batch} on each decode worker"
    return [
        f"{plan.model.label} on {place}, for {plan.engine.release}.",
        f"Predicted: {amount(outcome['speed'], 'tokens/s')} a user "
        f"(±{percent(outcome['uncertainty'])}), the first token in {amount(outcome['ttft'], 's')}, "
        f"{amount(plan.cost, '$/Mtok')}.",
        *(f"Not launchable as it stands: {gap}." for gap in plan.gaps),
        *(note for note, applies in (_server_notes(plan) | _client_notes(plan)).items() if applies),
    ]


def _chips(worker: Worker) -> str:
    return f"{worker.layout.chips} × {worker.chip.id} as {worker.layout.label}"


def _server_notes(plan: Deployment) -> dict[str, object]:
    settings, decode = plan.settings, plan.workers[-1]
    changed = [
        name
        for name, value in settings.items()
        if SETTINGS[name].record == "hardware" and name != "hardware_price" and is_set(value)
    ]
    return {
        f"The point has {plan.outcome['chips']:.3g} chips for each decode worker, at "
        f"{amount(plan.outcome['cost'], '$/Mtok')}. The cost above is that of whole workers.": (
            decode.role
        ),
        f"Run {plan.copies} such replicas behind a {settings.get('routing', 'least-loaded')} "
        "router. The benchmark sends the traffic of one.": plan.copies > 1,
        f"The engine sees each {decode.chip.id} as {decode.chip.devices} devices, and tp counts "
        "those.": decode.chip.devices > 1,
        f"Servers of {decode.chip.id} may need their maker's own launcher to join.": (
            decode.servers > 1 and decode.chip.vendor not in _LAUNCHED_BY_RANK
        ),
        f"Put a draft checkpoint for this model in place of {UNNAMED_DRAFT}.": (
            plan.proposed_tokens and draft_checkpoint(plan) == UNNAMED_DRAFT
        ),
        "The checkpoint brings its own code, which the server and the client will run.": (
            plan.model.remote_code
        ),
        "The prediction has no prefix reuse, so the commands keep the cache out of the "
        "measurement. In production, leave prefix caching on.": not plan.reuses_prefixes,
        "disk_cache needs a storage backend, which these commands do not set up.": (
            settings.get("disk_cache")
        ),
        "Beside disaggregation, host_cache needs a second connector that these commands may not "
        "set up.": decode.role and plan.host_cache,
        f"The prediction takes {', '.join(changed)} as set, which no option can do.": changed,
    }


def _client_notes(plan: Deployment) -> dict[str, object]:
    settings = plan.settings
    is_read = is_known_model(plan.model.id) or plan.model.source not in ("", "given")
    return {
        "The benchmark's lengths differ less than the modelled ones, as longer requests would not "
        "fit.": plan.load.narrowed,
        "A draft guesses the benchmark's synthetic text better or worse than real text. Measure "
        "decoding_acceptance on your own prompts.": plan.proposed_tokens,
        "A strategy or a task is the client's work. The server has room for it, and the benchmark "
        "sends single requests.": settings["strategy"] != "single" or is_set(settings.get("task")),
        "A chip or model of your own is known to `sweep calibrate` only through --grid FILE.": not (
            (in_catalog(settings["hardware"]) or is_local(settings["hardware"])) and is_read
        ),
    }
