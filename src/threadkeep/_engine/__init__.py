"""The I/O between the public calls, the policy and the back ends."""
