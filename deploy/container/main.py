"""The command line as a file, which is the only form in which Spark takes an application."""

from peerloom.cli.main import main

if __name__ == "__main__":
    main()
