"""Read the result files of benchmark clients as rows of measurements."""

from sweep.calibration.clients.reading import is_client_file, read_client_file

__all__ = ["is_client_file", "read_client_file"]
