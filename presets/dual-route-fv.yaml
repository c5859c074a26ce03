version: 1
title: Function-vector heads change the language and keep the word
source: Feucht et al. 2025, The Dual-Route Model of Induction, §7, Appendix G; score by Todd et al. 2024
experiment: function_vectors
parameters:
  # The paper's base is [de, ru], which small models cannot translate.
  source: [fr, en]
  base: [de, es]
  rankings: [fv]
  shares: [0.02, 0.04, 0.08, 0.16, 0.32]
published_for: Llama-2-7b, patching fr-en into de-ru
published:
  fv_patched: 0.80
  base_accuracy: 0.41
