# Linear bimodal enhancement: noisy audio and video features -> clean audio features, for the
# clean audio model. local/train_baselines.sh has the command.
model: enhancement
