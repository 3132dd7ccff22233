"""The Runwatch server. Nothing here is public: run it with `runwatch serve`."""
