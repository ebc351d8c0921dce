#!/usr/bin/env bash
# OAD-Promoter's Tables 5 to 7 and reversed question order, each as one run. Repeat the command to resume.
# Usage: experiments/oad.sh OUT EXAMPLES QUESTIONS --images DIR [other options of `dietcoke run`]
# EXAMPLES is a file of questions with answers, such as a training split. Evaluated photos in it are passed over.
set -euo pipefail
out=$1 examples=$2; shift 2; common=("$@")
run() { dietcoke run "${common[@]}" --method oad --set explain=false --out "$out/$1" "${@:2}"; }

for oeg in true false; do
  for mka in true false; do
    run "table5-zero-shot-oeg-$oeg-mka-$mka" --set oeg=$oeg --set mka=$mka
    run "table5-few-shot-oeg-$oeg-mka-$mka"  --set oeg=$oeg --set mka=$mka --set shots=4 --examples "$examples"
  done
done

run table7-ccc --set layout=ccc  # Table 7's other row is table5-zero-shot-oeg-true-mka-true
run reversed   --reverse

for k in 60 200 400; do  # K = 0 is table5-zero-shot-oeg-false-mka-true
  run "table6-k$k" --set oeg=false --set seed_examples=$k --examples "$examples"
done
