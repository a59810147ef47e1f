from brainyard.nets.graph import Graph as Graph  # BRIDGE
