#!/bin/bash
# Fit a model. Arguments go to learners fit, which uses a GPU if the job has one:
#   sbatch slurm/fit.sbatch data/global -o models/global
#   sbatch --gpus=1 slurm/fit.sbatch data/global -o models/global
#SBATCH --job-name=learners
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

learners fit "$@" &
job=$!
# Before the time limit: stop, and return to the queue. The fit then continues from its checkpoint.
trap 'kill -USR1 $job; wait $job || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait $job
