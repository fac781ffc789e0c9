snrs: [0]
babble: false
noisy_copies: 1
lm_scales: [2]
penalties: [5]
