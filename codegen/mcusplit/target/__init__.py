"""What the compiler and the devices agree on: boards, the plan and the protocol's constants."""
