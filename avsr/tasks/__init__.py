"""The tutorial's other systems, built on the recogniser's streams, models and graphs."""
