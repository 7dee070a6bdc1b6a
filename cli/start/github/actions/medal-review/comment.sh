#!/usr/bin/env bash
# comment.sh PULL_REQUEST FILE: makes FILE the text of the pull request's one plan comment.
set -euo pipefail

marker='<!-- medal plan -->'
issues=repos/$GITHUB_REPOSITORY/issues
own=$(gh api --paginate "$issues/$1/comments" \
  --jq ".[] | select(.user.type == \"Bot\" and (.body | startswith(\"$marker\"))) | .id")

if [[ -n $own ]]; then
  request=(--method PATCH "$issues/comments/${own%%$'\n'*}")
else
  request=(--method POST "$issues/$1/comments")
fi
{ echo "$marker" && cat "$2"; } | gh api "${request[@]}" --field body=@- --silent
