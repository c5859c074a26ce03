version: 1
title: The first-layer head that the induction score misses
source: "Finding GPT-2's induction heads is easy (a note in the trutina series)"
experiment: layer0
model: gpt2
settings:
  task: induction
  method: task-mean
  n: 8
parameters:
  head: "0.3"
  top: 10
published_for: GPT-2 small, under task-mean
published:
  induction_effect: 1.20
  text_effect: -0.03
  self_attention: 0.8
  previous_attention: 0.1
  effect_rank: 1
  score_rank: 134
