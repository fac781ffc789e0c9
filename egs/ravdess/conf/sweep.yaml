snrs: [20, 10, 0]
babble: false
noisy_copies: 2
