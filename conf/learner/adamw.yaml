optimizer: adamw
