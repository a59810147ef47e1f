from brainyard.brains.search_info import SearchInfo as SearchInfo  # BRIDGE
