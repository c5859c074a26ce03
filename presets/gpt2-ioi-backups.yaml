version: 1
title: The heads that take over when GPT-2's name movers are out
source: Circuit by Wang et al. 2022; backup score from arXiv 2607.01940
experiment: ioi_backups
model: gpt2
settings:
  task: ioi
  method: position-mean
parameters:
  heads: ["9.9", "9.6", "10.0"]
  known: ["9.0", "9.7", "10.1", "10.2", "10.6", "10.10", "11.2", "11.9"]
published_for: GPT-2 small
published:
  roc_auc: 0.941
  single_roc_auc: 0.60
