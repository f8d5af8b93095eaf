site_name: sweep
site_description: Speed, cost and quality of LLM inference over millions of configurations
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
exclude_docs: /front.py
hooks: [tools/docs_hooks.py]
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - tutorial.md
  - choosing.md
  - Guides:
      - workloads.md
      - traffic.md
      - fast-modes.md
      - workstations.md
      - compare.md
      - calibration.md
      - launching.md
      - search.md
      - optimizers.md
      - design-space.md
      - model-and-chip.md
      - fleets.md
      - compose.md
      - tasks.md
      - report.md
      - cluster.md
  - Reference:
      - api.md
      - commands.md
      - reference.md
      - grids.md
      - results.md
      - models.md
      - hardware.md
      - engines.md
      - glossary.md
  - The model:
      - formulas.md
      - queueing.md
      - quality.md
      - accuracy.md
      - benchmarks.md
      - credits.md
  - CONTRIBUTING.md
