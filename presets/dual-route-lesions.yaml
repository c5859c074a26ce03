version: 1
title: Vocabulary lists as the top heads of each route go out
source: Feucht et al. 2025, The Dual-Route Model of Induction, §4, Appendices D and G
experiment: lesions
settings:
  method: mean
parameters:
  shares: [0.01, 0.02, 0.03, 0.05, 0.08, 0.16]
  tasks: [fr-en, de-en, es-en, it-en, pt-en, synonym, antonym, title, caps, copy, nonsense]
  rankings: [token, concept, fv, random]
  word_lengths: [1, 2, 3]
  word_length_tasks: [fr-en, copy]
published_for: Llama-2-7b, which has 1,024 heads
published:
  k: 80
