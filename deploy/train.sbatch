#!/bin/bash
# Trains under Slurm for as many time limits as it takes. With Paceline's environment active:
#   sbatch deploy/train.sbatch config.yaml --env Game.zip --run-id a --num-envs auto
#SBATCH --job-name=paceline
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# The trainer saves and exports on SIGTERM. Slurm sends USR1 before the limit, and TERM to cancel or preempt.
requeue=no
stopping=no
trainer=
trap 'requeue=yes; stopping=yes; kill -TERM $trainer' USR1
trap 'stopping=yes; kill -TERM $trainer' TERM

# A job that starts again must not replace what it has trained.
words=()
for word in "$@"; do
    [[ $word == --force && ${SLURM_RESTART_COUNT:-0} != 0 ]] || words+=("$word")
done

paceline train --auto-resume "${words[@]}" &
trainer=$!
[[ $stopping == no ]] || kill -TERM $trainer # the signal came before the trainer's id was known
while kill -0 $trainer 2>/dev/null; do
    wait $trainer # returns early at each signal
done
wait $trainer
status=$?

# 143 is a trainer that got the signal while it was still starting.
if [[ $requeue == yes && ($status == 0 || $status == 143) ]]; then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
