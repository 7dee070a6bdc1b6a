name: medal review
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: medal-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true
env:
  MEDAL_PROJECT: .
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/medal-review
        with:
          package: ${{ vars.MEDAL_PACKAGE }}
          project: ${{ env.MEDAL_PROJECT }}
