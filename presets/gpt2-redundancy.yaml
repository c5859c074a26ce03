version: 1
title: GPT-2's induction heads back each other up
source: "Finding GPT-2's induction heads is easy (a note in the trutina series)"
experiment: redundancy
model: gpt2
settings:
  task: induction
  method: task-mean
  n: 8
parameters:
  top: 10
published_for: GPT-2 small, under task-mean
published:
  baseline_loss: 0.52
  joint_loss: 8.19
  spearman: 0.14
  top10_overlap: 1
