number: 9
title: Distance, fibre and overlap
setting: >-
  A model of 16 layers trains on two sites, joined at 400 Gb/s. The backward pass takes 1.1 ms a
  layer. Each layer's 2 MB of gradients are all-reduced while the next layer computes. Overlap is
  the share of a step spent computing: 100% means that the network costs nothing. Light covers
  200 km a millisecond in standard fibre, and 300 km in hollow-core fibre.
question: How does overlap change as standard fibre grows from 20 km to 400 km?
choices:
  a: It stays near 100%, because the link is almost idle
  b: It falls steadily from the start
  c: It stays above 95% up to about 100 km, and then falls fast
answer: c
conclusion: >-
  Distance is nearly free while a layer's all-reduce is shorter than its backward pass, and costly
  after. Hollow-core fibre reaches 1.5 times as far.
explanation:
  - >-
    An all-reduce between two ranks takes two steps, and each crosses the fibre. At 100 km that is
    1 ms of travel and only 0.04 ms of sending, so more bandwidth would hardly help.
  - >-
    While an all-reduce takes less than a layer's backward pass, it ends before the next is ready.
    Only the last one has no compute to hide behind. Once it takes longer they pile up, because this
    job runs one at a time, and the fibre sets the pace of all 16 layers.
  - >-
    Only the delay matters, so 150 km of hollow-core fibre act like 100 km of standard fibre.
exercise:
  task: >-
    At 400 km this job mostly waits. Put four layers' gradients in each all-reduce, with
    bucket: 8MB, and predict the overlap first. Which bucket is best? Why is one bucket for all
    16 layers not the best?
  changes: {workloads.job.bucket: 8MB}
