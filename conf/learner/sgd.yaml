optimizer: sgd
learning_rate: 0.05
weight_decay: 0.0001 # added to the gradient (L2), so far stronger than AdamW's decoupled decay
