# Runs the whole suite under Seatbelt, with Apple's bash 3.2 and Xcode's tools. It has not been run yet.
name: macOS
on: workflow_dispatch
permissions:
  contents: read

jobs:
  test:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - name: Install what the tests need
        run: |
          brew install git-lfs gnupg maven postgresql@17 redis ripgrep
          echo "$(brew --prefix postgresql@17)/bin" >> "$GITHUB_PATH"
      - run: scripts/test
