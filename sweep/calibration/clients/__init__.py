"""Read the result files of `vllm bench serve`, SGLang's `bench_serving` and AIPerf."""

from sweep.calibration.clients.reading import is_client_file, read_client_file

__all__ = ["is_client_file", "read_client_file"]
