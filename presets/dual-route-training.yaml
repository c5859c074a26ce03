version: 1
title: The top heads' scores over the course of training
source: Feucht et al. 2025, The Dual-Route Model of Induction, Appendix B
experiment: training
model: EleutherAI/pythia-160m
parameters:
  # Revisions of the loaded model (these are Pythia's) or folders, earliest first.
  checkpoints: [step512, step1000, step2000, step8000, step32000, step143000]
  scores: [next-token, last-token]
  top: 4
