"""What a person should look at: rows to label, regions that no label reaches, and suspect labels."""
