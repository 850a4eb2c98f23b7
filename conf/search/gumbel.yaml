root: gumbel
