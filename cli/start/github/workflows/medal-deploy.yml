name: medal deploy
on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      allow_destructive:
        description: Go ahead where a table is dropped, or bronze or silver is rewritten
        type: boolean
        default: false
permissions:
  contents: read
  id-token: write
concurrency: medal-deploy
env:
  MEDAL_PROJECT: .
jobs:
  deploy:
    runs-on: ubuntu-latest
    environment: prod
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "${PACKAGE:?set the repository variable MEDAL_PACKAGE}"
        env:
          PACKAGE: ${{ vars.MEDAL_PACKAGE }}
      # Sign in to the lake's cloud here, and give the next step the variables that the sources name.
      - run: medal -C "$MEDAL_PROJECT" apply --env prod --lock-timeout 30m ${DESTRUCTIVE:+--allow-destructive}
        env:
          DESTRUCTIVE: ${{ inputs.allow_destructive && 'yes' || '' }}
