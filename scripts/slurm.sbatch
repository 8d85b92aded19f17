#!/usr/bin/env bash
# sbatch scripts/slurm.sbatch --model enet --channels 4 --data deepcrack
#SBATCH --job-name=crackgauge
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=5
#SBATCH --time=24:00:00
set -euo pipefail

export HF_HUB_OFFLINE=1  # run `make weights` on a login node first

# Not under srun: this one process prepares the data and writes the files, and calls srun itself for each fit.
.venv/bin/python experiments/run.py --config experiments/presets/v100.yaml \
    --nodes "$SLURM_JOB_NUM_NODES" --devices "$SLURM_NTASKS_PER_NODE" "$@"
