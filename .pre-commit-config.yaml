# The hooks use the tools of the `dev` extra, so that they agree with CI. Activate its environment.
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: imports
        name: import layers
        entry: lint-imports --no-cache
        language: system
        types: [python]
        pass_filenames: false
      - id: api-reference
        name: API reference
        entry: python scripts/api_reference.py
        language: system
        files: ^funny_runtime/.*\.py$
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        types: [python]
        pass_filenames: false
        stages: [pre-push]
