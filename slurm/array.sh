#!/bin/bash
# Generate a dataset as an array of one-core tasks. Run it on a login node; arguments go to fastsim submit:
#   slurm/array.sh forest -n 50000000 -o data/forest --tasks 500 --sbatch=--partition=short
# Tasks return to the queue before their time limit. Run it again to repeat only those that failed.
# It prints the number of the job that finishes the dataset, or nothing if the dataset is complete.
set -euo pipefail
fastsim submit "$@"
