# State-synchronous: all streams are in the same HMM state at every frame.
asynchrony: 0
