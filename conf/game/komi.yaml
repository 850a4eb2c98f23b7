name: komi
