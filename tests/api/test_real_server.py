"""An exported script, run as it is printed against llama.cpp. No assertion depends on its speed."""

import json
import re
import shutil

import pytest

import sweep
from sweep.catalog.local import local_chip
from tools import llama_loop

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp on the PATH"),
    pytest.mark.filterwarnings("ignore:hardware=local"),
]
MIB = 2**20


def logged(server, pattern):
    return float(re.search(pattern, server.log.read_text(errors="replace"))[1])


def test_an_export_for_this_machine_serves_measures_and_calibrates(tmp_path, monkeypatch):
    if local_chip().memory_kind != "ddr":
        pytest.skip("the CPU build of llama.cpp would not use this machine's GPU")
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")  # Threads that spin crawl on a busy machine.
    llama_loop.write_random_model(tmp_path / "random.gguf", layers=4, width=512)
    point = {
        "model": str(tmp_path / "random.gguf"), "hardware": "local", "precision": "q4_k_m",
        "kv_precision": "q8_0", "batch": 2, "input_tokens": 64, "output_tokens": 4,
        "lengths": "fixed",
    }  # fmt: skip
    steps = llama_loop.steps(sweep.export(**point))
    llama_loop.run(steps["Make"], tmp_path)

    with llama_loop.serving(steps["Serve"], tmp_path) as server:
        request = {"prompt": [300] * 64, "n_predict": 4, "ignore_eos": True, "temperature": 0}
        with server.open("/completion", json.dumps(request).encode()) as answer:
            assert json.load(answer)["tokens_predicted"] == 4
    assert logged(server, r"n_seq_max += (\d+)") == 2
    slot = logged(server, r"n_ctx_seq += (\d+)")
    full = sweep.run(**point | {"input_tokens": slot, "output_tokens": 0})
    weights = logged(server, r"file size += ([\d.]+) MiB") * MIB
    cache = logged(server, r"KV buffer size = +([\d.]+) MiB") * MIB
    assert float(full.weight_memory) == pytest.approx(weights, rel=0.03)
    assert float(full.kv_memory) == pytest.approx(cache, rel=0.02)

    llama_loop.run(steps["Measure"], tmp_path)
    files = [tmp_path / "llama-bench.json", tmp_path / "llama-batched-bench.jsonl"]
    read = sweep.validate(files, model=point["model"], hardware="local", precision="q4_k_m")
    speeds = [test["avg_ts"] for test in json.loads(files[0].read_text())]
    assert read.sizes["point"] == 5
    assert read.measured_tpot.values[[1, 3]] == pytest.approx([1 / speeds[1], 1 / speeds[3]])

    llama_loop.run(steps["Calibrate"], tmp_path)
    (setup,) = json.loads((tmp_path / "calibration.json").read_text())["setups"]
    assert (setup["engine"], setup["hardware"]) == ("llama.cpp", "local")
    tuned = sweep.run(**point, calibration=tmp_path / "calibration.json")
    assert float(tuned.latency) != float(sweep.run(**point).latency)
