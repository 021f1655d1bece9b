name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - name: Install Java, for Spark
        uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - name: Run the README's test command
        if: runner.os != 'Windows'
        run: python3.14 -m venv .venv && . .venv/bin/activate && pip install -e '.[dev,spark]' && python -m pytest -q
      - name: Run the README's test command on Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: py -3.14 -m venv .venv && call .venv\Scripts\activate && pip install -e ".[dev,spark]" && python -m pytest -q

  optimum:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install -e '.[optimum]' hypothesis pytest
      - run: python -c 'import optimum.onnxruntime' # Otherwise the tests would skip.
      - run: python -m pytest -q tests/export/test_optimum_format.py

  word2vec:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - name: Install gensim from conda-forge, since PyPI has no build for Python 3.14
        run: conda create -y -p "$RUNNER_TEMP/env" --override-channels -c conda-forge python=3.14 gensim pip
      - run: echo "$RUNNER_TEMP/env/bin" >> "$GITHUB_PATH"
      - run: python -m pip install -e '.[train]' hypothesis pytest
      - run: python -c 'import gensim' # Otherwise the tests would skip.
      - run: python -m pytest -q -k word2vec tests/train tests/export/families

  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install -e '.[dev,spark]'
      - run: pre-commit run --all-files --hook-stage pre-push --show-diff-on-failure
