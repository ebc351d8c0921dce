#!/usr/bin/env bash
# DietCoke's Tables 2 and 3, Appendix C and the baselines, each as one run. Repeat the command to resume.
# Usage: experiments/dietcoke.sh OUT QUESTIONS --images DIR [other options of `dietcoke run`]
set -euo pipefail
out=$1; shift; common=("$@")
run() { dietcoke run "${common[@]}" --out "$out/$1" "${@:2}"; }

run dietcoke --method dietcoke  # the last row of Tables 2 and 3

run img2llm               --method img2llm  # also Table 2's first row
run table2-short          --method dietcoke --set strategies=short
run table2-long           --method dietcoke --set strategies=long
run table2-captions-short --method dietcoke --set strategies=captions,short
run table2-captions-long  --method dietcoke --set strategies=captions,long

run table3-random-choice   --method dietcoke --set selector=random
run table3-no-rationale    --method dietcoke --set rationales=none
run table3-mechanistic     --method dietcoke --set rationales=mechanistic
run table3-automatic       --method dietcoke --set rationales=automatic
run table3-random-sentence --method dietcoke --set rationales=random

run appendix-c --method dietcoke --set strategies=concatenated --set explain=false
run vote       --method dietcoke --set selector=vote
run pica       --method pica --set explain=false
run kgen       --method kgen --set explain=false
run direct     --method direct
