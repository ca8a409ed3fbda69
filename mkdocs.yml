site_name: ecb-dask
site_description: Label millions of rows from a few hundred labels
use_directory_urls: false  # the site also opens from disk
exclude_docs: "*.py"
hooks: [docs/hooks.py]

nav:
  - index.md
  - Guides:
      - guides/embeddings.md
      - guides/single-cells.md
      - guides/land-cover.md
      - guides/tables.md
      - guides/new-rows.md
  - Use: [labelling.md, checking.md, data.md, cli.md, python.md]
  - Understand: [method.md, benchmarks.md, architecture.md]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            extensions: [docs/defaults.py]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
