"""What the two streams say of each other: offset, speech activity, SNR, enhancement."""
