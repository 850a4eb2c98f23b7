# Add net._target_=MODULE.CLASS. Other keys under net are passed to the class.
kind: custom
