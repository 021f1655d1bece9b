"""What the neural families share: the network, the loop, adapters and backbones."""
