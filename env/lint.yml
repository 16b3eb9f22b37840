# Formatters and linters. mypy is in python.yml, beside the packages whose types it reads.
name: muster-lint
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22.1.0
  - clang=22.1.0
  - compiler-rt=22.1.0
  - buf=1.66.0
  - shellcheck=0.11.0
  - ruff=0.16.9
