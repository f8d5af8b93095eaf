"""Published speeds of SRAM and dataflow chips beside ours, with what we assume for each.

python tools/sram_speeds.py ../shared/data/hardware/sram_speeds.csv
"""

import argparse
from pathlib import Path

import pandas as pd

import sweep
from sweep.catalog.chips import in_catalog
from sweep.catalog.models import find_model

PRECISIONS = {"16-bit": "bf16", "8-bit": "int8", "int8": "int8", "fp8": "fp8"}

# EAGLE-3's tree keeps 5.9 tokens a step on Llama 3.3 70B (arXiv 2503.01840); so does this chain.
TREE = {"decoding": "eagle3", "decoding_tokens": 7, "decoding_acceptance": 0.91}


def speculating(name):
    model = find_model(name, Path())
    if model.active_parameters == model.parameters:
        return TREE
    return {"decoding": "mtp" if model.mtp_layers else "eagle3"}


def compare(path):
    """Where a source does not say whether it speculates, the nearer of the two is assumed."""
    rows = pd.read_csv(path)
    rows = rows[rows.hardware.map(in_catalog)].reset_index(drop=True)
    one_node = (rows.hardware == "sambanova-sn40l") & (rows.chips == 16)
    table = pd.DataFrame({
        "model": rows.model,
        "hardware": rows.hardware,
        "precision": rows.weights_precision.map(PRECISIONS),
        "shard": one_node.map({True: "tp16", False: "auto"}),
        "input_tokens": pd.to_numeric(rows.input_tokens, errors="coerce"),
    })  # fmt: skip
    plain = sweep.evaluate(table).to_dataframe()
    fast = sweep.evaluate(table.join(pd.DataFrame(map(speculating, rows.model)))).to_dataframe()
    nearer = rows.tokens_per_s**2 > plain.speed * fast.speed
    speculates = (rows.speculation == "yes") | ((rows.speculation == "unknown") & nearer)
    return plain[["hardware", "model", "precision"]].assign(
        speculation=rows.speculation,
        assumed=fast.decoding.where(speculates, "plain"),
        chips=fast.chips.where(speculates, plain.chips),
        published=rows.tokens_per_s,
        predicted=fast.speed.where(speculates, plain.speed),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    print(compare(parser.parse_args().table).round().to_string(index=False))
