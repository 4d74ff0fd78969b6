"""`python -m dagger_ros` is `dagger-ros`."""

from dagger_ros.cli import main

main()
