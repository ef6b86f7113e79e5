#!/bin/bash
# Generate a dataset with 64 workers on one node. Arguments go to fastsim generate:
#   sbatch --mem-per-cpu=1G slurm/node.sbatch forest -n 5000000 -o data/forest
# --mem=64G does as well; sbatch refuses a job with both, so the script has neither. With less, there are fewer workers.
# Activate the environment that holds fastsim21 first. Options before the script's name override those below.
#SBATCH --job-name=fastsim
#SBATCH --nodes=1
#SBATCH --cpus-per-task=64
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

fastsim generate "$@" &  # one worker for each CPU of the job
job=$!
# Before the time limit: stop, and return to the queue. The same command then continues.
trap 'kill -USR1 $job; wait $job || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait $job
