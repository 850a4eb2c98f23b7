# Add game.path=FILE. Other keys under game are passed to its class.
name: custom
