# `make docs` builds the manual from README.md, CHANGELOG.md, docs/ and the docstrings.
site_name: maybeset
site_dir: build/site
use_directory_urls: false
hooks: [tools/manual/hooks.py]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Web fonts would come from another host.
  features: [navigation.tabs, navigation.sections, navigation.footer, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
extra:
  generator: false
extra_css: [manual.css]

plugins:
  - search:
      # Also splits at dots, so that `add_many` finds `SeenSet.add_many`.
      separator: '[\s\-,.:()\[\]=]+'

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Start:
      - index.md
      - start/corpus.md
      - start/filter.md
      - start/service.md
  - Guides:
      - Clean a training set:
          - dedup.md
          - near.md
          - paragraphs.md
          - substring.md
          - decontamination.md
          - rephrased.md
          - curating.md
          - pipelines.md
          - pretraining.md
          - fine-tuning.md
      - Run it on your data:
          - inputs.md
          - outputs.md
          - scaling.md
      - Remember or count keys:
          - choosing.md
          - filters.md
          - more-filters.md
          - seen-set.md
          - sketches.md
          - commands.md
          - recipes.md
      - Skip needless work:
          - gate.md
          - scrapy.md
          - rag.md
          - parquet.md
      - Block links and senders:
          - blocklists.md
          - browser.md
      - Work with other systems:
          - redis.md
          - redis-seen-set.md
          - redis-filter-map.md
          - jvm.md
          - migrating.md
  - Reference:
      - reference/commands.md
      - Rules for corpora:
          - reference/dedup.md
          - reference/near.md
          - reference/cutting.md
          - reference/decontamination.md
          - reference/curating.md
          - reference/inputs.md
          - reference/outputs.md
      - Rules for keys:
          - reference/structures.md
          - reference/filters.md
          - reference/seen-set.md
          - reference/sketches.md
          - reference/gate.md
          - reference/redis.md
          - reference/scrapy.md
          - reference/parquet.md
          - reference/blocklists.md
          - reference/javascript.md
          - reference/jvm.md
      - The project:
          - performance.md
          - platforms.md
          - changelog.md
          - format.md
          - architecture.md
  - Python API:
      - reference/api.md
