version: 1
title: Token and concept copying scores, and where those heads attend
source: Feucht et al. 2025, The Dual-Route Model of Induction, §2, §3, Appendices A and C
experiment: copying_scores
published_for: Llama-2-7b
published:
  token_vs_next_token: 0.63
  concept_vs_last_token: 0.44
  top_concept_score: 0.0011
