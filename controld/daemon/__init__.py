"""controld: answers the shims and ctl, follows launches, watches limits and carries out switches."""
