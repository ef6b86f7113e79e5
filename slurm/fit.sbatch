#!/bin/bash
# Fit a model. Arguments go to learners fit, which uses a GPU if the job has one:
#   sbatch --mem=4G slurm/fit.sbatch data/global -o models/global
#   sbatch --mem-per-cpu=1G --gpus=1 slurm/fit.sbatch data/global -o models/global
# It needs 4 GB, asked for in the way that your site wants: sbatch refuses a job with both, so the script has neither.
#SBATCH --job-name=learners
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

learners fit "$@" &
job=$!
# Before the time limit: stop, and return to the queue. The fit then continues from its checkpoint.
trap 'kill -USR1 $job; wait $job || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait $job
