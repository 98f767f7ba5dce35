#!/usr/bin/env bash
# Copies the manual and every file that it links to into the folder given, laid out as in the checkout.
set -euo pipefail

out=$(realpath -m "$1")
cd "$(dirname "$0")/../.."

copy() {
    [[ -e $1 && ! -e $out/$1 ]] || return 0
    if [[ -d $1 ]]; then
        mkdir -p "$out/$1"
        return
    fi
    install -Dm644 "$1" "$out/$1"
    [[ $1 == *.md ]] || return 0
    local link
    while read -r link; do
        copy "$(realpath -m --relative-to=. "$(dirname "$1")/$link")"
    done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$1")
}

copy README.md
