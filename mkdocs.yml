site_name: Colloca
theme: readthedocs
strict: true
validation: { anchors: warn, omitted_files: warn }
nav:
  - index.md
  - part.md
  - gallery.md
  - language.md
  - outputs.md
  - verdict.md
  - shapes.md
  - inverse.md
  - dimensions.md
  - usage.md
  - machines.md
  - methods.md
  - why-pinns-fail.md
  - extending.md
  - deepxde.md
  - benchmarks.md
  - limits.md
  - architecture.md
