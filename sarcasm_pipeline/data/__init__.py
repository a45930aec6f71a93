"""Posts and pictures, from the forms in which people have them."""
