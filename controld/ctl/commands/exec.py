"""Run any command with the accounts that a launch here would get.

It is for a program that bundles a CLI, such as an SDK job, under cron, CI or a service."""

import argparse

from controld.ctl import programs

configure = programs.with_command


def run(args: argparse.Namespace) -> None:
    programs.execute(programs.command_of(args))
