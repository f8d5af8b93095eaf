"""Run an exported llama.cpp script on this machine, for the slow test and the benchmark.

Speed depends on a model's shapes, not its values, so the model is random and needs no download.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

WORDS = 8192
FIRST_WORD = 259  # after three special tokens and the bytes
HEAD_SIZE = 64
MOST_START_SECONDS = 120

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def write_random_model(path: Path, layers: int, width: int) -> None:
    """A Llama at 16 bits, with a quarter as many key-value heads as query heads."""
    heads, inner, random = width // HEAD_SIZE, 3 * width, np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads)
    writer.add_head_count_kv(heads // 4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    _add_vocabulary(writer)
    shapes = {"token_embd": (WORDS, width), "output": (WORDS, width), "output_norm": (width,)}
    block = {
        "attn_norm": (width,), "attn_q": (width, width), "attn_k": (width // 4, width),
        "attn_v": (width // 4, width), "attn_output": (width, width), "ffn_norm": (width,),
        "ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner),
    }  # fmt: skip
    shapes |= {f"blk.{at}.{name}": shape for at in range(layers) for name, shape in block.items()}
    for name, shape in shapes.items():
        values = np.ones(shape, np.float32)
        if len(shape) == 2:
            values = (0.02 * random.standard_normal(shape, np.float32)).astype(np.float16)
        if name == "output":
            values[:FIRST_WORD] = 0  # so that no answer holds a stray byte
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter) -> None:
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= {f"▁w{word}": kind.NORMAL for word in range(FIRST_WORD, WORDS)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * WORDS)


def steps(script: str) -> dict[str, str]:
    """The blocks of an exported script, by the first word of their comment, such as "Serve"."""
    return {block.split()[1].strip(".,"): block for block in script.split("\n\n")[1:]}


def run(block: str, folder: Path) -> None:
    """As it is printed, with this environment's `sweep` on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", block],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"{block}\nfailed:\n{done.stderr[-2000:]}")


class Server(NamedTuple):
    url: str
    log: Path

    def open(self, path: str, body: bytes | None = None):  # type: ignore[no-untyped-def]
        return _DIRECT.open(f"{self.url}{path}", body, timeout=600)


@contextmanager
def serving(block: str, folder: Path) -> Iterator[Server]:
    """The printed command, on a free port of the loopback interface, until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Server(f"http://127.0.0.1:{port}", folder / "server.log")
    settings = {
        "LLAMA_ARG_HOST": "127.0.0.1",
        "LLAMA_ARG_PORT": str(port),
        "LLAMA_LOG_VERBOSITY": "4",
    }
    command = ["bash", "-c", block.replace("\nllama-server", "\nexec llama-server")]
    with (
        server.log.open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log
        ) as process,
    ):
        try:
            _wait_for(server, process)
            yield server
        finally:
            process.kill()


def _wait_for(server: Server, process: "subprocess.Popen[bytes]") -> None:
    """Nothing is sent until our own process has said that it holds the port."""
    deadline = time.monotonic() + MOST_START_SECONDS
    while f"listening on {server.url}" not in (log := server.log.read_text(errors="replace")):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"llama-server did not start:\n{log[-2000:]}")
        time.sleep(0.2)
