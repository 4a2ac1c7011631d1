"""Tests of the server in `app`, mostly through real processes and sockets."""
