# A log-linear ensemble: the audio network is more accurate in noise, and the GMM on clean speech.
blend: true
weights: [1, 0.3]
