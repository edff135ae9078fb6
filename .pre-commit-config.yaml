# Turn it on with: .venv/bin/pre-commit install
# The hooks run the tools of .venv, so that their versions are those of requirements/dev.lock.
repos:
  - repo: local
    hooks:
      - id: format
        name: format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: lint
        name: style, types and imports
        entry: scripts/lint
        language: system
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
