# Add game.spec=NAME, such as othello or 'hex(board_size=7)'.
name: openspiel
