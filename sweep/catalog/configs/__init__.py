"""Read a Hugging Face `config.json` into an `Architecture`."""
