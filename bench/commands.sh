#!/usr/bin/env bash
# Times each command and HTTP call on a job, and on one ten times as long, with a sensor, region, grid and bin length
# that are not the defaults. Prints two Markdown tables. Needs GNU time, curl and 2 GB in $TMPDIR.
# Usage: bench/commands.sh [GOLDEYE]
set -euo pipefail

goldeye=$(realpath "${1:-target/release/goldeye}")
work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || kill "$daemon"; rm -rf "$work"' EXIT
cd "$work"
mkdir 1 10

# row NAME ARGUMENT...: runs goldeye at both sizes. In an argument, @30 becomes 30, and then 300.
row() {
    local line="| $1 |" size word words
    for size in 1 10; do
        words=()
        for word in "${@:2}"; do
            [[ $word =~ @([0-9]+) ]] && word=${word/"${BASH_REMATCH[0]}"/$((BASH_REMATCH[1] * size))}
            words+=("$word")
        done
        (cd "$size" && /usr/bin/time -o ../used -f '%U %S %M' "$goldeye" "${words[@]}") >log 2>&1 || {
            cat log >&2
            exit 1
        }
        line+=$(awk '{ printf " %.2f | %.0f |", $1 + $2, $3 * 1024 / 1e6 }' used)
    done
    echo "$line"
}

bench=(--bench-sensor 1280x720 --bench-region "500,300,96,96" --pixel-mm 0.667 --frame-us 8000)
model=(--model mine.safetensors)
echo '| Command | CPU, s | Peak, MB | Ten times: CPU, s | Peak, MB |'
echo '|---|---:|---:|---:|---:|'
row stimulus stimulus --count @30 --size 1280x800 --out shown
row simulate simulate "${bench[@]}" --count @30 --out run.raw
row "info, RAW" info run.raw
row hot-pixels hot-pixels run.raw --out mask.json
row "convert to NumPy" convert run.raw run.npy
rm ./*/run.npy
row "simulate, a tenth" simulate "${bench[@]}" --count @3 --out short.raw
row "convert to CSV, a tenth" convert short.raw events.csv
row "info, that CSV" info events.csv
row dataset dataset run.raw --targets demo --out run.gset
row "train, a set" train run.gset --grid 16x16 --epochs 2 --tracker-epochs 2 --draws 2 --allow-poor --out mine.safetensors
row "eval, with a report" eval run.raw --targets demo "${model[@]}" --out report
row infer infer run.raw "${model[@]}" --out results
row "infer, that CSV" infer events.csv "${model[@]}" --out from-csv
row "infer, step images and animation" infer run.raw "${model[@]}" --step-images --animation --out steps
row "speckle simulate" speckle simulate --size 48 --window 288 --count @100 --out pairs
row "speckle train" speckle train pairs --epochs 2 --out diffuser.safetensors
row "speckle reconstruct" speckle reconstruct pairs --model diffuser.safetensors --out images
row "speckle simulate, a point" speckle simulate --point --size 144 --window 288 --shift-um 0:@20:1 --out point
row "speckle correlate" speckle correlate point

# call NAME PATH CURL_OPTION...: prints the middle of five times.
call() {
    local times
    times=$(for _ in 1 2 3 4 5; do curl -fsS -o /dev/null -w '%{time_total}\n' "${@:3}" "$url$2" || exit; done)
    sort -g <<<"$times" | awk -v name="$1" 'NR == 3 { printf "| %s | %.1f |\n", name, $1 * 1000 }'
}

"$goldeye" serve --source 10/run.raw --loop --model 10/mine.safetensors --state-dir state --listen 127.0.0.1:0 2>log &
daemon=$!
sleep 2
url=$(grep -om 1 'http://[0-9.:]*' log)
printf '\n| Call | ms |\n|---|---:|\n'
for path in / /healthz /metrics /api/{status,openapi.json,image.png,weights,recording}; do
    call "GET $path" "$path"
done
call "POST /api/reset" /api/reset -X POST
call "PUT /api/setup" /api/setup -X PUT -d '{"region": {"x": 0, "y": 0, "width": 1280, "height": 720}}'
call "PUT /api/weights" /api/weights -T 1/mine.safetensors
call "POST /api/weights/rollback" /api/weights/rollback -X POST
