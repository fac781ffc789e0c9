# A log-linear ensemble: the video network and the video GMM make different errors.
blend: true
weights: [1, 0.2]
