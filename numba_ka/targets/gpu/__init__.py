"""What the back ends of devices share."""
