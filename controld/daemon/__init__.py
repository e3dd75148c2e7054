"""controld: answers the shims and ctl, follows launches, watches limits and runs switches."""
