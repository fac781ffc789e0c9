snrs: [20, 10, 5, 0, -5]
lm_scales: [1, 5]
penalties: [0, 20, 60, 150]
