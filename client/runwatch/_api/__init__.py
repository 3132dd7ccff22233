"""What a program calls: the two clients, claims, reporters, trackers and workers."""
