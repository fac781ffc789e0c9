snrs: [20, 10, 5, 0, -5]
lm_scales: [4, 10]
penalties: [0, 15]
most_dev_cuts: 100
