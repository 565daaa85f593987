# `make docs` builds the manual as a site, in out/site.
site_name: tokenflow
site_dir: out/site
strict: true
use_directory_urls: false # so that the site opens from a disk
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another host
extra_css: [site.css]
markdown_extensions:
  - toc: {permalink: true}

nav:
  - index.md
  - Guides:
      - pretraining.md
      - fine-tuning.md
      - training.md
      - adapting.md
      - scale.md
      - migrating.md
  - Text:
      - inputs.md
      - choosing.md
      - mixing.md
      - chats.md
  - Tokenizers:
      - tokenizers.md
      - counting.md
      - algorithms.md
      - phrases.md
      - ready-made.md
      - inspecting.md
  - Shards:
      - shards.md
      - shard-files.md
      - loader.md
  - Reference:
      - clusters.md
      - settings.md
      - python.md
      - transforms.md
      - benchmarks.md
      - architecture.md
