root: puct
simulations: 100 # visit counts are a poor target below this
