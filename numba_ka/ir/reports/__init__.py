"""What a kernel tells the host: the sites of its prints, errors and checks, and their records."""
