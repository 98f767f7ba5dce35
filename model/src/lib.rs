//! Spiking networks: their description, training, spike engine, scores and weights file.
