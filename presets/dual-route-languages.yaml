version: 1
title: Patching concept heads moves a word between languages
source: Feucht et al. 2025, The Dual-Route Model of Induction, §6, Appendix F
experiment: languages
parameters:
  # Small models can translate into English and little else. The paper's base is [ja, zh].
  source: [es, it]
  base: [fr, en]
  rankings: [concept, last-token]
  shares: [0.02, 0.04, 0.08, 0.16, 0.32]
published_for: Llama-2-7b, patching es-it into ja-zh
published:
  concept_patched: 0.40
  base_accuracy: 0.48
