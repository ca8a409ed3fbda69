"""What a fit on an image adds: patches, components, and the use of each pixel's surroundings."""
