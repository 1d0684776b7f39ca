name: Review

# With `pull_request`, a branch could rewrite this file. With this event the key is at hand,
# so add no step that runs anything from change/.
on: pull_request_target

permissions:
  contents: read

jobs:
  review:
    # Strangers' forks don't get to spend your key.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          path: trusted
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          path: change
          fetch-depth: 0
          persist-credentials: false
      - name: Install Ergo
        env:
          ERGO_SOURCE: ${{ vars.ERGO_SOURCE }}
        run: pipx install "$ERGO_SOURCE"
      - name: Review
        env:
          ERGO_MODEL: ${{ vars.ERGO_MODEL }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          ergo run "Review the change $BASE...HEAD." --root trusted/.github/review --cwd change \
            --permission-mode plan --max-turns 40 >> "$GITHUB_STEP_SUMMARY"
