"""``python -m edmstream`` is the ``edmstream`` command."""

from edmstream.cli import main

if __name__ == "__main__":
    main()
