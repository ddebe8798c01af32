"""Lets `accelerate launch -m hylat_bridge` start one process per GPU."""

from hylat_bridge.cli import main

main()
