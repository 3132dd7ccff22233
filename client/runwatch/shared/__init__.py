"""What the server uses as well as the client. It is no part of the public interface."""
