"""Fetch a model's config and its list of tensors from the Hugging Face Hub, never its weights."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from sweep.catalog.checkpoints.safetensors_files import from_headers
from sweep.catalog.checkpoints.tensors import Tensor
from sweep.errors import SweepError

_BY_HAND = "give the path of its config.json"


@lru_cache(maxsize=8)
def list_tensors(repository: str, revision: str) -> list[Tensor]:
    """Empty where the repository has no safetensors, or the Hub is out of reach."""
    import huggingface_hub
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            metadata = huggingface_hub.get_safetensors_metadata(repository, revision=revision)
    except Exception:  # the Hub's HTTP library, and so its errors, differ by version
        return []
    return from_headers(metadata.files_metadata.values())


def download(repository: str, filename: str, *alternatives: str) -> Path:
    """The first of these files that the repository has, through the Hub's cache on this machine."""
    # Imported here, since it takes longer than all the rest of the catalogue.
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return Path(huggingface_hub.hf_hub_download(repository, filename))
    except errors.GatedRepoError:
        cause = (
            f"is gated. Accept its terms at https://huggingface.co/{repository} and set HF_TOKEN "
            f"(or run `hf auth login`), or {_BY_HAND}."
        )
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = (
            "is not in the catalogue, on this disk or on the Hugging Face Hub. Check the "
            "spelling; for a private model, set HF_TOKEN."
        )
    except errors.LocalEntryNotFoundError:
        cause = (
            "is not in the catalogue or on this disk, and the Hugging Face Hub is out of reach. "
            f"Go online (and unset HF_HUB_OFFLINE), or {_BY_HAND}."
        )
    except errors.EntryNotFoundError:
        for other in alternatives:
            with suppress(SweepError):
                return download(repository, other)
        cause = (
            f"has no {filename} on the Hugging Face Hub. Give the path of a .gguf file, or name "
            "the model that it was made from and set `precision`."
        )
    except Exception as error:  # the Hub's HTTP library, and so its errors, differ by version
        cause = (
            f"could not be fetched from the Hugging Face Hub ({type(error).__name__}). "
            f"Try again, or {_BY_HAND}."
        )
    raise SweepError(f"model {repository!r} {cause}")
