"""What a DataLoader is made of: fetching, collating, and its worker processes."""
