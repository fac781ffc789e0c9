"""Training of the shape model, with data augmentation."""
