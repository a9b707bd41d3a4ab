"""Builds, flashes, talks to and verifies devices. It reads only the plan, and never the compiler."""
