snrs: [20, 10, 5, 0, -5]
# Every sentence has six words, so a word insertion penalty has no effect.
penalties: [0]
lm_scales: [1, 4]
