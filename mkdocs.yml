site_name: mjxctrl
site_description: dm_control's tasks as pure JAX functions
hooks: [docs/extra_pages.py]
exclude_docs: |
  *.py
  *.jsonl
  __pycache__/
not_in_nav: |
  examples/*
  NOTICE.md

theme:
  name: readthedocs
  navigation_depth: 2

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      use_pygments: false
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Running tasks:
      - environments.md
      - tasks.md
      - locomotion.md
      - tracking.md
      - manipulation.md
      - pixels.md
      - rendering.md
      - gradients.md
  - Learning:
      - agents.md
      - scores.md
      - runs.md
      - gymnasium.md
  - Making tasks:
      - own-task.md
      - robots.md
      - composition.md
      - entities.md
      - variations.md
      - from-dm-control.md
  - Speed:
      - performance.md
      - gpu.md
      - kernel.md
  - Developing mjxctrl:
      - architecture.md
      - engine.md
      - extending.md
      - tests.md
