version: 1
title: One word in several contexts, through the concept and token lenses
source: Feucht et al. 2025, The Dual-Route Model of Induction, §5, Appendix E
experiment: lens
parameters:
  shares: [0.08]
  contexts:
    - prompt: Every season my uncle cheers at the ballpark for the cardinals
      meaning: [baseball, football, team, Louis, STL, MLB, NFL, sports]
    - prompt: A new pope was chosen in a closed vote of the cardinals
      meaning: [Rome, Vatican, Catholic, Catholics, church, bishops, bishop, clergy]
    - prompt: The feeder in our garden draws finches and bright red cardinals
      meaning: [bird, birds, feathers, species, wings, nest]
    - prompt: She moved to New York
      meaning: [Manhattan, Brooklyn, NYC, Bronx, Queens, Broadway]
