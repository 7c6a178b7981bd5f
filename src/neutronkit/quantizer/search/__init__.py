"""One search for the best quantized model.

Its moves come in this order: `rewrites`, `refinements`, and for a model that is still not good
enough, `mending`. `trials` judges them all on the same samples, by the same rule.
"""
