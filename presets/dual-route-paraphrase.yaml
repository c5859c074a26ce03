version: 1
title: Copying a sentence, some code and a list with token heads out
source: Feucht et al. 2025, The Dual-Route Model of Induction, §4.2
experiment: paraphrase
settings:
  method: mean
parameters:
  shares: [0.01, 0.02, 0.03, 0.05, 0.08, 0.16]
  lead: 2
  texts:
    sentence: The ferry left the harbour at dawn, and by noon the passengers could no longer see the coast.
    code: |-
      totals = []
      for order in orders:
          totals.append(order.price * order.count)
    list: |-
      1. lantern
      2. meadow
      3. biscuit
      4. thunder
      5. corridor
published_for: Llama-2-7b, which has 1,024 heads
published:
  sentence_k: 32
