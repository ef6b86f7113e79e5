#!/bin/bash
# Generate a dataset as a job array, then fit the default model to it. Run it on a login node:
#   slurm/chain.sh DATASET MODEL RECIPE [OPTIONS OF fastsim submit]
#   FIT_OPTIONS="--gpus=1" slurm/chain.sh data/forest models/forest forest -n 5000000
# Run it again after a failure: what is finished is kept. It prints the number of the fit's job.
set -euo pipefail
here=$(dirname "$0") dataset=${1:?the dataset folder} model=${2:?the model folder}
finish=$("$here/array.sh" "${@:3}" --out="$dataset")
read -ra options <<<"${FIT_OPTIONS:-}"
[[ ${FIT_OPTIONS:-} =~ --mem(-per-[cg]pu)?[=\ ] ]] || options+=(--mem=4G)
sbatch --parsable ${finish:+--dependency="afterok:$finish" --kill-on-invalid-dep=yes} "${options[@]}" \
    "$here/fit.sbatch" --out="$model" -- "$dataset"
