"""What training and evaluation keep on disk."""
