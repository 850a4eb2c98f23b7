"""Playing and analysis with a trained model: agents, players, GTP and rendering."""
