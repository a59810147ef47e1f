# `mkdocs serve` shows the site while you edit. CI runs `mkdocs build --strict`.
site_name: Brainyard
site_description: Train a brain for a game with one command, and keep the best model as ONNX.
use_directory_urls: false  # so that the built site also opens from files
hooks: [scripts/docs_site.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false  # the theme would fetch its fonts from Google
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      extend_pygments_lang: [{name: yml, lang: yaml}]
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the same anchors as GitHub's

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Start:
      - The ideas: start/concepts.md
      - Tutorial: start/tutorial.md
      - start/godot-tutorial.md
      - start/unity.md
      - start/migration.md
      - start/tasks.md
  - Guides:
      - guides/agents.md
      - guides/brains.md
      - guides/environments.md
      - Godot: guides/godot.md
      - guides/games.md
      - guides/dice-and-cards.md
      - Search: guides/search.md
      - guides/methods.md
      - Demonstrations: guides/imitation.md
      - Opponents: guides/self-play.md
      - guides/board.md
      - guides/inspecting.md
      - guides/best-model.md
      - Runs: guides/runs.md
      - Training faster: guides/scale.md
      - guides/tuning.md
      - guides/shipping.md
      - guides/levels.md
      - guides/serving.md
      - guides/extending.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/python.md
      - reference/signatures.md
      - reference/limits.md
      - reference/models.md
      - reference/sensors.md
      - reference/records.md
      - reference/benchmarks.md
      - reference/architecture.md
      - changelog.md
      - contributing.md
