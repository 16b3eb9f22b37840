# Learns a circle from a command that never ends. It needs no data.
name: stream
data:
  train:
    command: >-
      awk 'BEGIN { print "x,y,inside";
      while (1) { x = 2 * rand() - 1; y = 2 * rand() - 1; print x "," y "," (x * x + y * y < 0.5) } }'
  read: stream
  target: inside
train:
  steps_per_epoch: 2000
  epochs: 5
