"""The evaluator role: matches, SPRT gating and Elo ratings."""
