"""Fetch a model's config from the Hugging Face Hub, or from its cache on this machine."""

from pathlib import Path

from sweep.errors import SweepError

_BY_HAND = "give the path of its config.json"


def download(repository: str, filename: str = "config.json") -> Path:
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
        cause = (
            f"has no {filename} on the Hugging Face Hub. For a GGUF file or an adapter, "
            "name the model that it was made from."
        )
    except Exception as error:  # the Hub's HTTP library, and so its errors, differ by version
        cause = (
            f"could not be fetched from the Hugging Face Hub ({type(error).__name__}). "
            f"Try again, or {_BY_HAND}."
        )
    raise SweepError(f"model {repository!r} {cause}")
